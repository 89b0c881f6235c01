//! Where boxes, labels and arrows go.
//!
//! dagre puts the boxes and labels in rows, and keeps a gap for each arrow in every row that it crosses. An arrow
//! here runs straight down within a row and bends only between rows, so it never passes through a box or label.

use std::collections::BTreeMap;
use std::fmt;

use dagre::graph::{Graph, GraphOptions};
use dagre::layout::types::LabelPos;
use dagre::{EdgeLabel, LayoutOptions, NodeLabel};

/// Beyond this many boxes and arrows, a picture is unreadable and slow to lay out.
const MAX_PARTS: usize = 600;
/// dagre's time grows with the rows that arrows cross, which a few hundred tangled ones make many.
const MAX_CROSSED_ROWS: usize = 2_500;
/// dagre recurses along the longest path.
const STACK_BYTES: usize = 64 << 20;
/// The room along a box's side for each arrow that meets it.
pub const PORT_WIDTH: f64 = 18.0;

/// An arrow runs straight for this long past each end of a row, which leaves room for a head.
const STUB: f64 = 11.0;
/// Rows are further apart where arrows go far sideways, so that those do not run together.
const SLOPE: f64 = 0.13;
const LEAST_BEND: f64 = 10.0;
const MOST_BEND: f64 = 110.0;

/// The graph has too many parts to draw, or they are too tangled.
#[derive(Clone, Copy, Debug)]
pub struct TooLargeError {
    parts: usize,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Size {
    pub width: f64,
    pub height: f64,
}

/// A box, by its centre.
#[derive(Clone, Copy, Debug, Default)]
pub struct Place {
    pub x: f64,
    pub y: f64,
    pub size: Size,
}

/// An arrow between two different boxes.
pub struct Link {
    pub from: usize,
    pub to: usize,
    pub label: Size,
}

pub struct Layout {
    pub size: Size,
    pub boxes: Vec<Place>,
    pub routes: Vec<Route>,
}

pub struct Route {
    pub label: Place,
    /// Upright stretches, each as its `x` and the `y`s at which the arrow enters and leaves it.
    pub stretches: Vec<(f64, f64, f64)>,
}

#[derive(Clone, Copy, Default)]
struct Row {
    centre: f64,
    height: f64,
    /// The furthest that an arrow goes sideways between this row and the one above.
    sideways: f64,
}

pub fn lay_out(boxes: &[Size], links: &[Link]) -> Result<Layout, TooLargeError> {
    let too_large = TooLargeError { parts: boxes.len() + links.len() };
    if too_large.parts > MAX_PARTS || crossed_rows(boxes.len(), links) > MAX_CROSSED_ROWS {
        return Err(too_large);
    }
    let placed = std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().stack_size(STACK_BYTES);
        thread.spawn_scoped(scope, || place(boxes, links)).ok()?.join().ok()
    });
    let (mut layout, waypoints) = placed.ok_or(too_large)?;
    route(&mut layout, links, &waypoints);
    Ok(layout)
}

/// An estimate, for which cycles are broken as dagre breaks them and each box goes as high as it can.
fn crossed_rows(count: usize, links: &[Link]) -> usize {
    fn visit(node: usize, links: &[Link], seen: &mut [bool], finished: &mut Vec<usize>) {
        if !std::mem::replace(&mut seen[node], true) {
            links
                .iter()
                .filter(|link| link.from == node)
                .for_each(|link| visit(link.to, links, seen, finished));
            finished.push(node);
        }
    }
    let (mut seen, mut finished) = (vec![false; count], Vec::new());
    roots_first(count, links).into_iter().for_each(|node| visit(node, links, &mut seen, &mut finished));
    let mut rows: Vec<Option<usize>> = vec![None; count];
    let mut crossed = 0;
    for node in finished.into_iter().rev() {
        let own = links.iter().filter(|link| link.from == node || link.to == node);
        let above: Vec<_> = own.filter_map(|link| rows[link.from].or(rows[link.to])).collect();
        let row = above.iter().max().map_or(0, |lowest| lowest + 1);
        crossed += above.iter().map(|other| row - other).sum::<usize>();
        rows[node] = Some(row);
    }
    crossed
}

/// dagre breaks cycles by a search from the first node, so the boxes that nothing leads to go first.
fn roots_first(count: usize, links: &[Link]) -> Vec<usize> {
    let mut order: Vec<usize> = (0..count).collect();
    order.sort_by_cached_key(|&index| links.iter().any(|link| link.to == index));
    order
}

/// Also gives the points at which each link crosses a row.
fn place(boxes: &[Size], links: &[Link]) -> (Layout, Vec<Vec<(f64, f64)>>) {
    let mut graph = Graph::with_options(GraphOptions { directed: true, multigraph: true, compound: true });
    for index in roots_first(boxes.len(), links) {
        let Size { width, height } = boxes[index];
        graph.set_node(format!("n{index}"), Some(NodeLabel { width, height, ..NodeLabel::default() }));
    }
    let names = |index: usize| {
        (format!("n{}", links[index].from), format!("n{}", links[index].to), format!("e{index}"))
    };
    for (index, link) in links.iter().enumerate() {
        let (Size { width, height }, (from, to, name)) = (link.label, names(index));
        let label = EdgeLabel { width, height, labelpos: LabelPos::Center, ..EdgeLabel::default() };
        graph.set_edge(from, to, Some(label), Some(&name));
    }
    let options = LayoutOptions { nodesep: 36.0, edgesep: 22.0, ..LayoutOptions::default() };
    dagre::layout(&mut graph, Some(options));

    let at = |x: Option<f64>, y: Option<f64>, size| Place { x: x.unwrap_or(0.0), y: y.unwrap_or(0.0), size };
    let boxes = boxes.iter().enumerate().map(|(index, &size)| {
        graph.node(&format!("n{index}")).map_or_else(Place::default, |node| at(node.x, node.y, size))
    });
    let (mut routes, mut waypoints) = (Vec::new(), Vec::new());
    for (index, link) in links.iter().enumerate() {
        let (from, to, name) = names(index);
        let edge = graph.edge(&from, &to, Some(&name)).cloned().unwrap_or_default();
        // The first and last points are on the boxes.
        let inner = edge.points.get(1..edge.points.len().saturating_sub(1)).unwrap_or_default();
        waypoints.push(inner.iter().map(|point| (point.x, point.y)).collect());
        routes.push(Route { label: at(edge.x, edge.y, link.label), stretches: Vec::new() });
    }
    (Layout { size: Size::default(), boxes: boxes.collect(), routes }, waypoints)
}

fn route(layout: &mut Layout, links: &[Link], waypoints: &[Vec<(f64, f64)>]) {
    let ports = ports(&layout.boxes, links, waypoints);
    let paths = links.iter().zip(ports).zip(waypoints).map(|((link, [leaves, arrives]), inner)| {
        [&[(leaves, layout.boxes[link.from].y)], &inner[..], &[(arrives, layout.boxes[link.to].y)]].concat()
    });
    let paths: Vec<_> = paths.collect();
    let rows = rows(layout, &paths);
    let row = |y: f64| rows.get(&row_of(y)).copied().unwrap_or_default();
    let labels = layout.routes.iter_mut().map(|route| &mut route.label);
    layout.boxes.iter_mut().chain(labels).for_each(|place| place.y = row(place.y).centre);

    for ((link, route), path) in links.iter().zip(&mut layout.routes).zip(paths) {
        let (from, to) = (layout.boxes[link.from], layout.boxes[link.to]);
        let down = (to.y - from.y).signum();
        let stretch = |(x, y): (f64, f64)| {
            let (centre, reach) = (row(y).centre, down * (row(y).height / 2.0 + STUB));
            (x, centre - reach, centre + reach)
        };
        route.stretches = path.into_iter().map(stretch).collect();
        if let [first, .., last] = &mut route.stretches[..] {
            (first.1, last.2) = (from.y + down * from.size.height / 2.0, to.y - down * to.size.height / 2.0);
        }
    }
    fit(layout);
}

/// Names a row by the height at which dagre put it.
fn row_of(y: f64) -> i64 {
    (y * 2.0).round() as i64
}

fn rows(layout: &Layout, paths: &[Vec<(f64, f64)>]) -> BTreeMap<i64, Row> {
    let mut rows: BTreeMap<i64, Row> = BTreeMap::new();
    let labels = layout.routes.iter().map(|route| &route.label);
    for place in layout.boxes.iter().chain(labels).filter(|place| place.size.height > 0.0) {
        let row = rows.entry(row_of(place.y)).or_default();
        row.height = row.height.max(place.size.height);
    }
    for pair in paths.iter().flat_map(|path| path.windows(2)) {
        let row = rows.entry(row_of(pair[0].1.max(pair[1].1))).or_default();
        row.sideways = row.sideways.max((pair[0].0 - pair[1].0).abs());
    }
    let mut bottom = None;
    for row in rows.values_mut() {
        let gap = 2.0 * STUB + (row.sideways * SLOPE).clamp(LEAST_BEND, MOST_BEND).round();
        let top = bottom.map_or(0.0, |bottom| bottom + gap);
        (row.centre, bottom) = (top + row.height / 2.0, Some(top + row.height));
    }
    rows
}

/// For each link, where it leaves and arrives. Links meet a side in the order of their other ends.
fn ports(boxes: &[Place], links: &[Link], waypoints: &[Vec<(f64, f64)>]) -> Vec<[f64; 2]> {
    let mut sides: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for (index, link) in links.iter().enumerate() {
        let ends =
            [(link.from, link.to, waypoints[index].first()), (link.to, link.from, waypoints[index].last())];
        for (end, (own, other, nearest)) in ends.into_iter().enumerate() {
            let towards = nearest.map_or(boxes[other].x, |point| point.0);
            sides.entry((own, boxes[other].y > boxes[own].y)).or_default().push((towards, index, end));
        }
    }
    let mut ports = vec![[0.0; 2]; links.len()];
    for ((own, _), mut ends) in sides {
        ends.sort_by(|a, b| a.0.total_cmp(&b.0));
        let (place, count) = (boxes[own], ends.len() as f64);
        for (position, (_, index, end)) in ends.into_iter().enumerate() {
            let share = (position as f64 + 1.0) / (count + 1.0);
            ports[index][end] = place.x + place.size.width * (share - 0.5);
        }
    }
    ports
}

/// Moves everything so that it begins at the origin. dagre's own size leaves out the arrows.
fn fit(layout: &mut Layout) {
    let places = || {
        layout
            .boxes
            .iter()
            .chain(layout.routes.iter().map(|route| &route.label).filter(|label| label.size.width > 0.0))
    };
    let sides = places().flat_map(|place| [-0.5, 0.5].map(|side| place.x + side * place.size.width));
    let bends = layout.routes.iter().flat_map(|route| route.stretches.iter().map(|stretch| stretch.0));
    let (left, right) = sides.chain(bends).fold((0.0_f64, 0.0_f64), |(min, max), x| (min.min(x), max.max(x)));
    let height = places().map(|place| place.y + place.size.height / 2.0).fold(0.0, f64::max);
    layout.size = Size { width: right - left, height };
    layout.boxes.iter_mut().for_each(|place| place.x -= left);
    for route in &mut layout.routes {
        route.label.x -= left;
        route.stretches.iter_mut().for_each(|stretch| stretch.0 -= left);
    }
}

impl fmt::Display for TooLargeError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.parts {
            parts @ ..=MAX_PARTS => write!(f, "the graph's {parts} boxes and arrows are too tangled to draw"),
            parts => write!(f, "the graph has {parts} boxes and arrows, and at most {MAX_PARTS} are drawn"),
        }
    }
}

impl std::error::Error for TooLargeError {}
