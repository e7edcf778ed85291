//! Tests in which plain memory and a temporary tree play the kernel.

mod explain;
mod page;
mod rings;

use crate::mapping::Mapping;
use crate::{Page, page_size};

fn fake_page(data_size: usize) -> Page {
    Page::new(Mapping::fake(page_size() + data_size), false)
}
