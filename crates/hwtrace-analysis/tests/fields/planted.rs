// After `=>` come the members that a function's loads and stores must be found to touch, and no others.

use std::hint::black_box;
use std::sync::atomic::AtomicU64;

#[repr(C)]
pub struct Point {
    x: u32,
    y: u32,
}

#[repr(C)]
pub struct Node {
    key: u64,
    at: Point,
    next: Option<Box<Node>>,
    counts: [u32; 16],
}

#[repr(C)]
pub struct Stats {
    hits: AtomicU64,
    misses: AtomicU64,
}

#[unsafe(no_mangle)]
pub static STATS: Stats = Stats { hits: AtomicU64::new(0), misses: AtomicU64::new(0) };

#[unsafe(no_mangle)]
pub fn nested(node: &Node) -> u32 { // => planted::Node.at.y
    node.at.y
}

#[unsafe(no_mangle)]
pub fn chased(mut node: &Node) -> u64 { // => planted::Node.key planted::Node.next
    let mut sum = 0;
    while let Some(next) = &node.next {
        sum ^= next.key;
        node = next;
    }
    sum
}

#[unsafe(no_mangle)]
pub fn sliced(nodes: &[Node], index: usize) -> u32 { // => planted::Node.at.x
    nodes[index].at.x
}

#[unsafe(no_mangle)]
pub fn iterated(nodes: &[Node]) -> u64 { // => planted::Node.key
    let mut sum = 1u64;
    for node in nodes {
        sum = (sum << 1) ^ node.key;
    }
    sum
}

#[unsafe(no_mangle)]
pub fn member_array(node: &Node, index: usize) -> u32 { // => planted::Node.counts
    node.counts[index % 16]
}

#[unsafe(no_mangle)]
pub fn on_the_stack(seed: u32) -> u32 { // => planted::Point.x planted::Point.y
    let mut local = Point { x: seed, y: !seed };
    // Apart, or arm64 would load both with one instruction, which has the first one's address.
    black_box(&mut local);
    let x = local.x;
    black_box(&mut local);
    x ^ local.y
}
