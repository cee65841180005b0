//! Integrates 4 / (1 + x²) from 0 to 1, each rank taking its share of the intervals.
//!
//!     cargo build --release --example pi && mpihost exec -n 4 target/release/examples/pi

use std::f64::consts::PI;

use mpi::Operation;

const INTERVALS: u32 = 10_000_000;

fn main() -> mpi::Result<()> {
    mpi::run(|world| {
        let width = 1.0 / f64::from(INTERVALS);
        let mine = (world.rank()..INTERVALS).step_by(world.size() as usize);
        let middles = mine.map(|interval| (f64::from(interval) + 0.5) * width);
        let mut area = [middles.map(|x| width * 4.0 / (1.0 + x * x)).sum::<f64>()];

        world.allreduce(&mut area, Operation::Sum)?;

        assert!((area[0] - PI).abs() < 1e-9, "{} is not pi", area[0]);
        if world.rank() == 0 {
            println!("pi is {:.9} on {} ranks", area[0], world.size());
        }
        Ok(())
    })
}
