//! Random streams, permutations and weighted draws.

mod dirichlet;
mod keyed;
mod mixture;
mod permutation;
mod stream;
mod twister;
pub mod weighted;

pub use dirichlet::dirichlet;
pub use keyed::KeyedPermutation;
pub use mixture::Mixture;
pub use permutation::Permutation;
pub use stream::Stream;
pub use twister::Twister;
