//! A page as Markdown. A few kilobytes of HTML can make a very large or deep tree, so parsing stops at
//! a bound, and what came before it is kept.

use std::time::{Duration, Instant};

use htmd::{
    HtmlToMarkdown,
    options::{BulletListMarker, Options},
};
use html5ever::tendril::TendrilSink;
use markup5ever_rcdom::{Handle, NodeData, RcDom};
use myelin_domain::limits::MIB;
use url::Url;

const HTML_BYTES: usize = 2 * MIB;
const MARKDOWN_BYTES: usize = 6 * MIB;
const STEP_BYTES: usize = 2048;
const NODES: usize = 100_000;
const DEPTH: usize = 120;
const PARSING_TIME: Duration = Duration::from_secs(10);
/// Stands for `&` during the conversion. Markdown would escape that, and a model that
/// copied a URL would get it wrong.
const AMPERSAND: &str = "\u{fdd0}";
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

/// Makes links absolute, and cuts the tree where its Markdown would grow too large: a link can be
/// repeated in each paragraph, each line is indented by its depth, and rows are padded to the widest.
struct Pruner {
    base: Url,
    bytes: usize,
    rows: usize,
    widest: usize,
    has_cut: bool,
}

impl Pruner {
    fn prune(&mut self, node: &Handle, depth: usize) {
        node.children.borrow_mut().retain(|child| {
            if self.has_cut || !self.weigh(child, depth) {
                return false;
            }
            self.has_cut =
                depth > DEPTH || self.bytes + 3 * self.rows * self.widest > MARKDOWN_BYTES;
            let is_kept = !self.has_cut;
            self.prune(child, depth + 1);
            is_kept
        });
    }

    /// False for what is not content.
    fn weigh(&mut self, node: &Handle, depth: usize) -> bool {
        match &node.data {
            NodeData::Text { contents } => {
                let mut text = contents.borrow_mut();
                if text.contains('&') {
                    *text = text.replace('&', AMPERSAND).into();
                }
                self.bytes += text.len() + text.trim().lines().count() * depth;
            }
            NodeData::Element { name, .. } if NOT_CONTENT.contains(&&*name.local) => return false,
            NodeData::Element { name, attrs, .. } => {
                if &*name.local == "tr" {
                    self.rows += 1;
                    self.widest = self.widest.max(node.children.borrow().len());
                }
                self.bytes += depth;
                for attribute in attrs.borrow_mut().iter_mut() {
                    if matches!(&*attribute.name.local, "href" | "src") {
                        attribute.value = self
                            .absolute(&attribute.value, &*name.local == "base")
                            .into();
                    }
                    self.bytes += attribute.value.len();
                }
            }
            _ => {}
        }
        true
    }

    /// Inline data is dropped, since a model cannot read it.
    fn absolute(&mut self, link: &str, is_base: bool) -> String {
        match self.base.join(link) {
            Ok(url) if url.scheme() == "data" => "data:".to_owned(),
            Ok(url) => {
                if is_base {
                    self.base = url.clone();
                }
                url.as_str()
                    .replace('&', AMPERSAND)
                    .replace('(', "%28")
                    .replace(')', "%29")
            }
            Err(_) => link.to_owned(),
        }
    }
}

pub(crate) fn of_html(html: &str, base: Url) -> Option<String> {
    let (root, is_whole) = parse(html);
    let mut pruner = Pruner {
        base,
        bytes: 0,
        rows: 0,
        widest: 0,
        has_cut: false,
    };
    pruner.prune(&root, 0);
    let options = Options {
        bullet_list_marker: BulletListMarker::Dash,
        ul_bullet_spacing: 1,
        ol_number_spacing: 1,
        pad_table_cells: false,
        bare_pre_as_code_block: true,
        ..Options::default()
    };
    let converter = HtmlToMarkdown::builder().options(options).build();
    let mut markdown = converter.convert(&root).ok()?.replace(AMPERSAND, "&");
    if !is_whole || pruner.has_cut {
        markdown += "\n\n[The rest is left out: the page has over 2 MiB of HTML, or too many elements, or nests too deeply.]";
    }
    Some(markdown)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_small_page_cannot_make_a_huge_text() {
        let pages = [
            format!(
                "<p><a href='/{}'>{}",
                "a".repeat(40_000),
                "<p>x".repeat(3000)
            ),
            format!(
                "{}<pre>{}",
                "<blockquote>".repeat(100),
                "x\n".repeat(200_000)
            ),
            format!(
                "<table><tr>{}{}",
                "<th>h".repeat(4000),
                "<tr><td>x".repeat(4000)
            ),
            format!(
                "<table><tr><th>h{}",
                "<tr><td colspan=1000 rowspan=1000>x".repeat(4000)
            ),
        ];
        for page in pages {
            let text = of_html(
                &format!("<p>Before</p>{page}"),
                "https://a.test".parse().unwrap(),
            )
            .unwrap();
            assert!(
                text.starts_with("Before") && text.len() < 2 * MARKDOWN_BYTES,
                "{} bytes of {page:.40}",
                text.len()
            );
        }
    }
}
