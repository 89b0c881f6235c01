//! SVG. The font is monospaced, so the size of a text is known without the font at hand.

use maud::{Markup, PreEscaped, html};

use super::layout::{Link, PORT_WIDTH, Place, Route, Size, TooLargeError, lay_out};
use super::{Actor, Diagram, Edge, Mark, Node, Shape, columns, wrap};
use crate::wording::Line;

pub const STYLE: &str = include_str!("graph.css");

/// Of a 12-pixel font, with a little to spare.
const COLUMN_WIDTH: f64 = 7.35;
const ROW_HEIGHT: f64 = 16.0;
const PADDING: f64 = 9.0;
const MARGIN: f64 = 20.0;
/// A label is as narrow as it can be without growing taller than `TALL_ROWS`.
const LABEL_COLUMNS: [usize; 3] = [44, 64, 96];
const TALL_ROWS: usize = 18;
const HEADING_COLUMNS: usize = 96;
const START_WIDTH: f64 = 18.0;
const HEAD_LENGTH: f64 = 9.0;

/// Wrapped lines, and their size with padding.
struct Block {
    rows: Vec<(usize, Line)>,
    size: Size,
}

/// A node with the edges that stay in it. They are listed inside, since loops side by side take far more room.
struct Panel {
    text: Block,
    loops: Vec<(usize, Block)>,
    loops_in_a_row: usize,
    size: Size,
}

impl Diagram {
    /// A whole file, which follows the reader's light or dark theme.
    pub fn svg(&self) -> Result<String, TooLargeError> {
        Ok(self.picture(true)?.into_string() + "\n")
    }

    /// In a page, it has neither styles nor a heading of its own.
    pub(crate) fn picture(&self, stands_alone: bool) -> Result<Markup, TooLargeError> {
        let panels = self.panels();
        let edges = self.edges.iter().enumerate().filter(|(_, edge)| edge.from != edge.to);
        let edges: Vec<_> = edges
            .map(|(index, edge)| (index, edge, Block::new(&edge.lines, label_columns(&edge.lines))))
            .collect();
        let links: Vec<_> = edges
            .iter()
            .map(|(_, edge, text)| Link { from: edge.from, to: edge.to, label: text.size })
            .collect();
        let layout = lay_out(&panels.iter().map(|panel| panel.size).collect::<Vec<_>>(), &links)?;

        let heading = Block::new(if stands_alone { &self.heading } else { &[] }, HEADING_COLUMNS);
        let width = (layout.size.width.max(heading.size.width) + 2.0 * MARGIN).ceil();
        let top = MARGIN + heading.size.height;
        let height = (top + layout.size.height + MARGIN).ceil();
        let left = (width - layout.size.width) / 2.0;
        let end = PreEscaped("\n");
        Ok(html! {
            svg.graph xmlns="http://www.w3.org/2000/svg" width=(width) height=(height) viewBox={"0 0 " (width) " " (height)}
                role="group" aria-label={"Graph of " (self.name)} {
                (end)
                @if stands_alone {
                    style { (PreEscaped(STYLE)) }
                    rect.backdrop width="100%" height="100%" {}
                    g.heading { (heading.text(MARGIN - PADDING, MARGIN - PADDING, false)) }
                }
                g transform={"translate(" (round(left)) " " (top) ")"} {
                    (end)
                    @for ((index, edge, _), route) in edges.iter().zip(&layout.routes) {
                        g class={"arrow " (classes(edge))} data-arrow=(index) { (arrow(route)) }
                        (end)
                    }
                    @for ((node, panel), &place) in self.nodes.iter().zip(&panels).zip(&layout.boxes) {
                        (self.node(node, panel, place))
                        (end)
                    }
                    @for ((index, edge, text), route) in edges.iter().zip(&layout.routes) {
                        @if !text.rows.is_empty() { (card(*index, edge, text, route.label)) (end) }
                    }
                }
            }
        })
    }

    fn panels(&self) -> Vec<Panel> {
        let mut ends = vec![0_u32; self.nodes.len()];
        let mut loops: Vec<Vec<_>> = self.nodes.iter().map(|_| Vec::new()).collect();
        for (index, edge) in self.edges.iter().enumerate() {
            if edge.from == edge.to {
                loops[edge.from].push((index, &edge.lines));
            } else {
                [edge.from, edge.to].into_iter().for_each(|node| ends[node] += 1);
            }
        }
        let each = self.nodes.iter().zip(loops).zip(ends).map(|((node, loops), ends)| {
            let all = loops.iter().map(|&(_, lines)| lines).chain([&node.lines]);
            let columns = all.map(|lines| label_columns(lines)).max().unwrap_or_default();
            let text = Block::new(&node.lines, columns);
            let loops: Vec<_> =
                loops.iter().map(|(index, lines)| (*index, Block::new(lines, columns))).collect();
            let loops_in_a_row = if self.is_compact { (loops.len() / 3).isqrt().clamp(1, 4) } else { 1 };
            let widest = loops.iter().map(|(_, block)| block.size.width).fold(0.0, f64::max);
            let width =
                text.size.width.max((widest + PADDING) * loops_in_a_row as f64 - PADDING) + 2.0 * PADDING;
            let stack: f64 = loops.chunks(loops_in_a_row).map(|row| height_of(row) + PADDING).sum();
            let gap = if loops.is_empty() { 0.0 } else { PADDING / 2.0 };
            let size = match node.shape {
                Shape::Start => Size { width: START_WIDTH, height: START_WIDTH },
                _ => Size {
                    width: width.max(f64::from(ends) * PORT_WIDTH),
                    height: text.size.height + PADDING + stack + gap,
                },
            };
            Panel { text, loops, loops_in_a_row, size }
        });
        each.collect()
    }

    fn node(&self, node: &Node, panel: &Panel, place: Place) -> Markup {
        if node.shape == Shape::Start {
            return html! { circle.start cx=(round(place.x)) cy=(round(place.y)) r=(START_WIDTH / 2.0) {} };
        }
        let (class, radius) = match node.shape {
            Shape::Group => ("group", 14),
            Shape::Type => ("type", 2),
            _ => ("state", 14),
        };
        let top = place.y - place.size.height / 2.0 + PADDING / 2.0;
        let mut bottom = top + panel.text.size.height + PADDING / 2.0;
        let (mut loops, pitch) = (Vec::new(), (place.size.width - PADDING) / panel.loops_in_a_row as f64);
        for row in panel.loops.chunks(panel.loops_in_a_row) {
            let size = Size { width: pitch - PADDING, height: height_of(row) };
            for (column, (index, text)) in row.iter().enumerate() {
                let x = place.x + pitch * (column as f64 - (panel.loops_in_a_row - 1) as f64 / 2.0);
                loops.push(card(
                    *index,
                    &self.edges[*index],
                    text,
                    Place { x, y: bottom + size.height / 2.0, size },
                ));
            }
            bottom += size.height + PADDING;
        }
        let inset = Size { width: place.size.width - 8.0, height: place.size.height - 8.0 };
        let is_centred = node.shape != Shape::Type;
        let left = place.x - panel.text.size.width / 2.0;
        html! {
            g class={"node " (class) " " (node.mark.map_or("unmarked", Mark::class))} data-item=[&node.item] {
                (rectangle(place, radius))
                @if node.shape == Shape::Final { (rectangle(Place { size: inset, ..place }, radius - 4)) }
                (panel.text.text(left, top, is_centred))
            }
            @for card in loops { (card) }
        }
    }
}

impl Block {
    fn new(lines: &[Line], width: usize) -> Self {
        let rows = wrap(lines, width);
        let widest = rows.iter().map(|(indent, row)| indent + columns(&row.text)).max();
        let size = widest.map_or_else(Size::default, |widest| Size {
            width: (widest as f64 * COLUMN_WIDTH).ceil() + 2.0 * PADDING,
            height: rows.len() as f64 * ROW_HEIGHT + 1.5 * PADDING + 0.5,
        });
        Self { rows, size }
    }

    /// `left` and `top` are those of the padding.
    fn text(&self, left: f64, top: f64, is_centred: bool) -> Markup {
        html! {
            @for (number, (indent, row)) in self.rows.iter().enumerate() {
                @let x = if is_centred { left + self.size.width / 2.0 } else { left + PADDING + *indent as f64 * COLUMN_WIDTH };
                @let y = top + 0.75 * PADDING + (number as f64 + 0.76) * ROW_HEIGHT;
                text class=(row.tone.class()) x=(round(x)) y=(round(y)) text-anchor=[is_centred.then_some("middle")] {
                    // XML has no way to write these two.
                    (row.text.replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}"))
                }
            }
        }
    }
}

fn height_of(row: &[(usize, Block)]) -> f64 {
    row.iter().map(|(_, block)| block.size.height).fold(0.0, f64::max)
}

fn label_columns(lines: &[Line]) -> usize {
    let [narrow, middling, wide] = LABEL_COLUMNS;
    [narrow, middling].into_iter().find(|&width| wrap(lines, width).len() <= TALL_ROWS).unwrap_or(wide)
}

fn card(index: usize, edge: &Edge, text: &Block, place: Place) -> Markup {
    html! {
        g class={"card " (classes(edge))} data-arrow=(index) data-item=[&edge.item] {
            (rectangle(place, 4))
            (text.text(place.x - place.size.width / 2.0, place.y - place.size.height / 2.0, false))
        }
    }
}

fn rectangle(Place { x, y, size }: Place, radius: u8) -> Markup {
    html! {
        rect x=(round(x - size.width / 2.0)) y=(round(y - size.height / 2.0)) width=(round(size.width))
            height=(round(size.height)) rx=(radius) {}
    }
}

fn arrow(route: &Route) -> Markup {
    let (Some(&(first_x, first_y, _)), Some(&(tip_x, _, tip_y))) =
        (route.stretches.first(), route.stretches.last())
    else {
        return html! {};
    };
    let down = (tip_y - first_y).signum();
    let neck = tip_y - down * HEAD_LENGTH;
    // The line stops at the head, so that the head keeps its point.
    let short_of_head = |y: f64| round(if down > 0.0 { y.min(neck) } else { y.max(neck) });
    let (mut path, mut before) = (format!("M{} {}", round(first_x), round(first_y)), None);
    for &(x, enters, leaves) in &route.stretches {
        let (x, enters, leaves) = (round(x), short_of_head(enters), short_of_head(leaves));
        if let Some((last_x, last_y)) = before.filter(|&(last_x, _)| last_x != x) {
            let middle = round(f64::midpoint(last_y, enters));
            path += &format!("V{last_y}C{last_x} {middle} {x} {middle} {x} {enters}");
        }
        before = Some((x, leaves));
    }
    path += &format!("V{}", round(neck));
    let head = |x: f64, y: f64| format!("M{} {}l-4.5 {}h9z", round(x), round(y), -down * HEAD_LENGTH);
    // A second head, at the label, saves following a long arrow to its end.
    let Place { x, y, size } = route.label;
    let at_label = if size.height > 0.0 { head(x, y - down * size.height / 2.0) } else { String::new() };
    html! {
        path.line d=(path) {}
        path.head d={(at_label) (head(tip_x, tip_y))} {}
    }
}

fn classes(edge: &Edge) -> String {
    let actor = match edge.actor {
        Actor::Agent => "by-agent",
        Actor::Other => "by-other",
        Actor::Nobody => "by-nobody",
    };
    format!("{actor} {}", edge.mark.map_or("unmarked", Mark::class))
}

fn round(length: f64) -> f64 {
    (length * 10.0).round() / 10.0
}
