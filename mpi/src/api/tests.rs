#![forbid(unsafe_code)]

use super::*;
use crate::Class;
use crate::runtime::testing;

fn on_three_ranks(program: fn(&Comm) -> Result<()>) {
    testing::run(&[0, 0, 1], move |runtime| {
        program(&Comm(Communicator::world(runtime))).unwrap()
    });
}

#[test]
fn a_message_of_unknown_length_arrives_whole() {
    on_three_ranks(|world| {
        let squares = |rank: u32| {
            (0..u64::from(rank) * 50_000)
                .map(|n| n * n)
                .collect::<Vec<_>>()
        };
        if world.rank() > 0 {
            return world.send(&squares(world.rank()), 0, 7);
        }
        for _ in 1..world.size() {
            let (data, status) = world.receive_vec::<u64>(None, None)?;
            assert!(data == squares(status.source) && status.tag == 7);
        }
        Ok(())
    });
}

#[test]
fn a_scope_lends_its_slices_and_gives_them_back() {
    on_three_ranks(|world| {
        let (right, left) = ((world.rank() + 1) % 3, (world.rank() + 2) % 3);
        let (data, mut early, mut late) = (vec![world.rank(); 100_000], [9; 4], vec![9; 100_000]);
        world.scope(|scope| {
            let receiving = scope.receive(&mut early, left, 1)?;
            scope.receive(&mut late, left, 2)?;
            scope.send(&data, right, 2)?;
            scope.send(&data[..2], right, 1)?;
            assert_eq!(receiving.wait()?.0, [left; 2]);
            Ok(())
        })?;
        assert!(late.iter().all(|value| *value == left));
        world.send_receive(&late[..4], right, &mut early, left, 3)?;
        assert_eq!(early, [right; 4]);
        Ok(())
    });
}

#[test]
fn a_scope_that_fails_withdraws_its_receives() {
    on_three_ranks(|world| {
        let mut unused = [0];
        let failure = world.scope(|scope| {
            scope.receive(&mut unused, None, None)?;
            scope.send(&[1], 3, 0)
        });
        assert_eq!(failure.unwrap_err().class(), Class::Rank);
        world.send(&[5], world.rank(), 0)?;
        assert_eq!((world.receive_vec(None, None)?.0, unused), (vec![5], [0]));
        Ok(())
    });
}

#[test]
fn collectives_work_on_typed_slices() {
    on_three_ranks(|world| {
        let (me, mut all, mut mine) = (world.rank(), [0; 3], [0]);
        world.allgather(&[me + 1], &mut all)?;
        world.scatter(&all.map(|value| value * 10), &mut mine, 2)?;
        world.scan(&mut mine, Operation::Sum)?;
        world.alltoall(&[mine[0]; 3], &mut all)?;
        assert_eq!(all, [10, 30, 60]);

        // Digits and the power of ten above them: joining these does not commute.
        let mut number = [[me + 1, 10]];
        world.reduce(
            &mut number,
            |a: [u32; 2], b: [u32; 2]| [a[0] * b[1] + b[0], a[1] * b[1]],
            1,
        )?;
        world.broadcast(&mut number, 1)?;
        assert_eq!(number, [[123, 1000]]);

        let evens = world.split(me % 2, -me.cast_signed())?;
        assert_eq!(
            (evens.rank(), evens.size()),
            [(1, 2), (0, 1), (0, 2)][me as usize]
        );
        Ok(())
    });
}

#[test]
fn mistakes_are_errors() {
    on_three_ranks(|world| {
        let class = |result: Result<()>| result.unwrap_err().class();
        assert_eq!(class(world.allgather(&[1], &mut [0; 2])), Class::Count);
        assert_eq!(
            class(world.allreduce(&mut [1.0], Operation::BitOr)),
            Class::Op
        );
        assert_eq!(class(world.broadcast(&mut [1], 3)), Class::Root);
        world.send(&[1_u8; 3], world.rank(), 0)?;
        assert_eq!(
            class(world.receive_vec::<u16>(None, 0).map(drop)),
            Class::Type
        );
        assert_eq!(
            class(world.receive(&mut [0_u8; 2], None, 0).map(drop)),
            Class::Truncate
        );
        Ok(())
    });
}
