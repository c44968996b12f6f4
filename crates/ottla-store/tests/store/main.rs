//! The store on a simulated disk, with its workers and its clock stepped by hand, and once
//! on a real machine.

mod damage;
mod lifecycle;
mod machine;
mod model;
mod owner;
mod random_runs;
mod real_machine;
mod scene;
