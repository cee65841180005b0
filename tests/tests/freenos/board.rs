//! A mock of FreeNOS's proxy on a 4-core board, with its faults.
//!
//! Its one program, `echo`, returns what it is sent. `mute` reads and writes nothing.

use std::collections::{BTreeMap, VecDeque};
use std::net::{SocketAddr, UdpSocket};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use crate::datagram::{BYTE, Datagram, EXEC, INT, RECV, SEND, TERMINATE};

/// How long the board takes over a Send.
const SERVICE: Duration = Duration::from_millis(20);

pub struct Board {
    pub address: SocketAddr,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
pub struct State {
    /// Everything that arrived, and from where.
    pub heard: Vec<(SocketAddr, Datagram)>,
    /// The 4-byte cells that each rank's worker has written.
    pub cells: BTreeMap<u16, VecDeque<u32>>,
    /// Makes Terminate wait.
    pub core_0_runs: bool,
    pub longest_burst: usize,
    busy_cores: Vec<u16>,
    queue: VecDeque<(SocketAddr, Datagram)>,
    /// When the last Exec came, and how many Sends have since.
    pace: Option<(Instant, u32)>,
}

impl Board {
    pub fn start() -> Self {
        let socket = UdpSocket::bind("127.0.0.1:0").unwrap();
        socket
            .set_read_timeout(Some(Duration::from_millis(10)))
            .unwrap();
        let board = Self {
            address: socket.local_addr().unwrap(),
            state: Arc::default(),
        };
        let state = Arc::downgrade(&board.state);
        std::thread::spawn(move || {
            let mut buffer = [0; 2048];
            while let Some(state) = state.upgrade() {
                let arrival = socket.recv_from(&mut buffer);
                let mut state = state.lock().unwrap();
                if let Ok((len, from)) = arrival {
                    state.arrive(from, Datagram::parse(&buffer[..len.min(1448)]));
                }
                state.serve(&socket);
            }
        });
        board
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    /// The operations heard so far.
    pub fn operations(&self) -> Vec<u8> {
        self.state()
            .heard
            .iter()
            .map(|(_, request)| request.operation)
            .collect()
    }
}

impl State {
    fn arrive(&mut self, from: SocketAddr, request: Datagram) {
        self.heard.push((from, request.clone()));
        match (request.operation, &mut self.pace) {
            (EXEC, _) => self.pace = Some((Instant::now(), 0)),
            // Reckoned from the Exec, so that a stall of this thread cannot count against the client.
            (SEND, Some((since, sends))) => {
                *sends += 1;
                if SERVICE * *sends > since.elapsed() + 2 * SERVICE {
                    return; // Lost, or as good as lost: out of order.
                }
            }
            _ => {}
        }
        self.queue.push_back((from, request));
    }

    /// Serves requests in turn, until one blocks.
    fn serve(&mut self, socket: &UdpSocket) {
        while let Some((from, request)) = self.queue.pop_front() {
            let Some(replies) = self.answer(&request) else {
                return self.queue.push_front((from, request));
            };
            self.longest_burst = self.longest_burst.max(replies.len());
            for reply in replies {
                socket.send_to(&reply.bytes(), from).unwrap();
            }
        }
    }

    /// `None` if the request blocks the proxy.
    fn answer(&mut self, request: &Datagram) -> Option<Vec<Datagram>> {
        let reply = Datagram::new(request.operation, request.rank, request.core);
        let size = if request.kind == INT { 4 } else { 1 };
        let count = request.count as usize;
        match (request.operation, self.cells.get_mut(&request.rank)) {
            (EXEC, _) if request.core > 3 || self.busy_cores.contains(&request.core) => None,
            (EXEC, _) => {
                let found = [&b"echo"[..], b"mute"]
                    .iter()
                    .any(|name| request.payload.starts_with(name));
                self.cells.insert(request.rank, VecDeque::new());
                self.busy_cores
                    .extend(Some(request.core).filter(|&core| found && core != 0));
                self.core_0_runs |= request.payload.starts_with(b"mute") && request.core == 0;
                Some(vec![Datagram {
                    result: if found { 0 } else { 35 },
                    ..reply
                }])
            }
            (TERMINATE, _) => (!self.core_0_runs).then(|| vec![reply]),
            (_, None) => Some(Vec::new()),
            _ if ![INT, BYTE].contains(&request.kind) => Some(Vec::new()),
            (SEND, Some(cells)) => {
                for element in request.payload.chunks(size).take(count) {
                    let mut cell = [0xb0; 4];
                    cell[..size].copy_from_slice(element);
                    cells.push_back(u32::from_le_bytes(cell));
                }
                Some(Vec::new())
            }
            (RECV, Some(cells)) => {
                let taken: Vec<_> = cells
                    .drain(..Some(count).filter(|&count| count <= cells.len())?)
                    .collect();
                let pack = |cells: &[u32]| {
                    let mut payload: Vec<_> = cells
                        .iter()
                        .flat_map(|cell| cell.to_le_bytes().into_iter().take(size))
                        .collect();
                    payload.resize(cells.len() * (size + 1), 0xee);
                    reply.clone().with(request.kind, cells.len(), &payload)
                };
                Some(
                    taken
                        .chunks(if size == 4 { 288 } else { 718 })
                        .map(pack)
                        .collect(),
                )
            }
            _ => Some(Vec::new()),
        }
    }
}
