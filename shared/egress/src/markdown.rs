//! A page as Markdown. A few kilobytes of HTML can make a very large or deep tree, so parsing stops at
//! a bound, and what came before it is kept.

use std::time::{Duration, Instant};

use htmd::{
    HtmlToMarkdown,
    options::{BulletListMarker, NestingDepthLimit, Options},
};
use html5ever::tendril::TendrilSink;
use markup5ever_rcdom::{Handle, NodeData, RcDom};
use myelin_domain::limits::MIB;
use url::Url;

const HTML_BYTES: usize = 2 * MIB;
const STEP_BYTES: usize = 2048;
const NODES: usize = 100_000;
const DEPTH: usize = 120;
const PARSING_TIME: Duration = Duration::from_secs(10);
const NOT_CONTENT: [&str; 6] = ["iframe", "noscript", "script", "style", "svg", "template"];

/// Each node with its depth, in the document's order.
fn walk(root: &Handle) -> impl Iterator<Item = (Handle, usize)> {
    let mut stack = vec![(root.clone(), 0)];
    std::iter::from_fn(move || {
        let (node, depth) = stack.pop()?;
        stack.extend(
            node.children
                .borrow()
                .iter()
                .rev()
                .map(|child| (child.clone(), depth + 1)),
        );
        Some((node, depth))
    })
}

/// Also says whether that was all of it.
fn parse(html: &str) -> (Handle, bool) {
    let dom = RcDom::default();
    let root = dom.document.clone();
    let mut parser = html5ever::parse_document(dom, Default::default());
    let began = Instant::now();
    let mut at = 0;
    while at < html.len().min(HTML_BYTES) && began.elapsed() < PARSING_TIME {
        let end = html.ceil_char_boundary(at + STEP_BYTES);
        parser.process(html[at..end].into());
        at = end;
        if walk(&root)
            .enumerate()
            .any(|(count, (_, depth))| count > NODES || depth > DEPTH)
        {
            return (parser.finish().document, false);
        }
    }
    (parser.finish().document, at == html.len())
}

/// Inline data is dropped, since a model cannot read it.
fn make_links_absolute(root: &Handle, mut base: Url) {
    let mut room = HTML_BYTES;
    for (node, _) in walk(root) {
        let NodeData::Element { name, attrs, .. } = &node.data else {
            continue;
        };
        for link in attrs.borrow_mut().iter_mut() {
            if room == 0 || !matches!(&*link.name.local, "href" | "src") {
                continue;
            }
            let Ok(url) = base.join(&link.value) else {
                continue;
            };
            room = room.saturating_sub(url.as_str().len());
            link.value = if url.scheme() == "data" {
                "data:"
            } else {
                url.as_str()
            }
            .into();
            if &*name.local == "base" {
                base = url;
            }
        }
    }
}

pub(crate) fn of_html(html: &str, url: Url) -> Option<String> {
    let (root, is_whole) = parse(html);
    make_links_absolute(&root, url);
    let options = Options {
        nesting_depth_limit: NestingDepthLimit::Omit(DEPTH + 2),
        bullet_list_marker: BulletListMarker::Dash,
        ul_bullet_spacing: 1,
        ol_number_spacing: 1,
        pad_table_cells: false,
        bare_pre_as_code_block: true,
        ..Options::default()
    };
    let converter = HtmlToMarkdown::builder()
        .options(options)
        .skip_tags(NOT_CONTENT.to_vec())
        .build();
    let mut markdown = converter.convert(&root).ok()?;
    if !is_whole {
        markdown += "\n\n[The rest is left out: the page has over 2 MiB of HTML, or too many elements, or nests too deeply.]";
    }
    Some(markdown)
}
