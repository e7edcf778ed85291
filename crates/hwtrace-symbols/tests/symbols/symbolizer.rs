//! Binaries that are kept from one recording to the next.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::{fs, thread};

use hwtrace_symbols::{Binary, Error, Find, Finder, LinkAddress, Request, Symbolizer};

use crate::support::{Tree, id, name_at, x86};

struct Counting(Finder, AtomicUsize);

impl Find for Counting {
    fn find(&self, request: &Request<'_>) -> Result<Binary, Error> {
        self.1.fetch_add(1, Relaxed);
        self.0.find(request)
    }
}

fn counting(tree: &Tree) -> (Symbolizer, impl Fn() -> usize + use<>) {
    let finder = Arc::new(Counting(tree.as_symfs(), AtomicUsize::new(0)));
    (Symbolizer::with_finder(finder.clone()), move || finder.1.load(Relaxed))
}

fn program(id: u8, function: &str) -> Vec<u8> {
    let elf = x86().build_id(&[id; 20]).function(function, 16).line(function, 0, "a.c", 3);
    elf.build().bytes().to_vec()
}

fn request(path: &str, byte: u8) -> Request<'_> {
    Request::user(path.as_bytes()).build_id(id(byte))
}

#[test]
fn threads_and_paths_share_one_search_for_a_build_id() {
    let tree = Tree::new();
    tree.put("bin/a", program(1, "main"));
    let (symbolizer, searches) = counting(&tree);
    let line = || {
        let binary = symbolizer.clone().binary(&request("/bin/a", 1)).unwrap();
        binary.frames(binary.symbol_named("main").unwrap().address())[0].line()
    };
    thread::scope(|scope| {
        let threads = [(); 4].map(|()| scope.spawn(line));
        assert_eq!(threads.map(|thread| thread.join().unwrap()), [Some(3); 4]);
    });
    assert!(symbolizer.binary(&request("/elsewhere/a", 1)).is_ok());
    assert_eq!(searches(), 1);
    symbolizer.clear();
    assert_eq!((line(), searches()), (Some(3), 2));
}

#[test]
fn a_file_with_no_recorded_id_is_kept_until_it_is_replaced() {
    let tree = Tree::new();
    tree.put("bin/a", program(1, "old"));
    let (symbolizer, _) = counting(&tree);
    let find = || symbolizer.binary(&Request::user(b"/bin/a")).unwrap();
    assert!(Arc::ptr_eq(&find(), &find()));
    tree.put("bin/a", program(1, "new"));
    assert!(find().symbol_named("new").is_some());
}

#[test]
fn a_file_that_was_overwritten_in_place_is_sought_again() {
    let tree = Tree::new();
    let path = tree.put("bin/a", program(1, "old"));
    let (symbolizer, _) = counting(&tree);
    assert!(symbolizer.binary(&request("/bin/a", 1)).is_ok());
    fs::write(path, &program(2, "new")[..0x200]).unwrap();
    assert!(symbolizer.binary(&request("/bin/a", 1)).is_err());
}

#[test]
fn failures_and_lists_that_grow_are_not_kept() {
    let tree = Tree::running_kernel(1);
    let symbolizer = Symbolizer::with_finder(tree.as_host());
    assert!(symbolizer.binary(&request("/bin/a", 1)).is_err());
    tree.put("bin/a", program(1, "main"));
    assert!(symbolizer.binary(&request("/bin/a", 1)).is_ok());

    for name in ["first", "second"] {
        tree.put("tmp/perf-7.map", format!("1000 10 {name}\n"));
        let map = symbolizer.binary(&Request::jit(7).recorded_here(true)).unwrap();
        assert_eq!(name_at(&map, 0x1000), Some(name));

        tree.put("proc/kallsyms", format!("ffff000000001000 T {name}\nffff000000002000 T end\n"));
        symbolizer.refresh();
        let kernel = symbolizer.binary(&Request::kernel().build_id(id(1))).unwrap();
        assert_eq!(kernel.symbol(LinkAddress(0xffff_0000_0000_1000)).unwrap().name(), name);
    }
}

#[test]
fn the_longest_unused_goes_first_and_failures_push_out_nothing() {
    let tree = Tree::new();
    let paths = ["/0", "/1", "/2"];
    (0..).zip(paths).for_each(|(id, path)| _ = tree.put(&path[1..], program(1 + id, "main")));
    let (symbolizer, searches) = counting(&tree);
    let symbolizer = symbolizer.capacity(2);
    let is_sought = |index: u8| {
        let before = searches();
        symbolizer.binary(&request(paths[usize::from(index)], 1 + index)).unwrap();
        searches() > before
    };
    assert_eq!([0, 1, 0, 2].map(is_sought), [true, true, false, true]);
    assert!((10..30).all(|id| symbolizer.binary(&request("/none", id)).is_err()));
    assert_eq!([0, 2, 1].map(is_sought), [false, false, true]);
}
