//! Where to draw each leaf and link of a dendrogram, whatever does the drawing.

use super::{Dendrogram, Merge};

/// Which clusters are folded into a single tip.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Truncation {
    /// None: every leaf is a tip.
    #[default]
    None,
    /// The clusters that exist when only this many are left, so that there are as many tips.
    Tips(usize),
    /// Those more than this many levels below the root. As in SciPy, never the first merge.
    Levels(usize),
}

/// Which child of each merge is drawn first. Descending orders swap children that tie.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum ChildOrder {
    /// The merge's `left` child, which gives [`Dendrogram::leaf_order`].
    #[default]
    Stored,
    /// The one with fewer leaves.
    SizeAscending,
    /// The one with more leaves.
    SizeDescending,
    /// The lower one.
    HeightAscending,
    /// The higher one.
    HeightDescending,
}

/// What [`Dendrogram::layout`] draws.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct LayoutOptions {
    /// Which clusters to fold. None by default.
    pub truncation: Truncation,
    /// Which child comes first.
    pub order: ChildOrder,
    /// Links strictly below this height belong to a [`group`](Link::group). None do by default.
    pub group_below: f64,
    /// Tip `i` stands at `(i + 0.5) * spacing`. The default, 1, fits the cells of a heatmap.
    pub spacing: f64,
}

impl Default for LayoutOptions {
    fn default() -> Self {
        Self {
            truncation: Truncation::None,
            order: ChildOrder::Stored,
            group_below: f64::NEG_INFINITY,
            spacing: 1.0,
        }
    }
}

/// A leaf or a folded cluster, standing at height zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Tip {
    /// The node.
    pub node: usize,
    /// The index of the link that it hangs from, unless the whole tree is this one tip.
    pub link: Option<usize>,
}

/// The ⊓ that stands for one merge.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Link {
    /// The cluster that the merge forms.
    pub node: usize,
    /// The positions of its two legs along the axis of the tips.
    pub legs: [f64; 2],
    /// The heights at which the legs end.
    pub feet: [f64; 2],
    /// The height of the bar.
    pub height: f64,
    /// Which run of neighbouring links below `group_below` it is in, counting from the left.
    pub group: Option<usize>,
}

/// A merge hidden inside a folded cluster.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Hidden {
    /// The index of the tip that hides it.
    pub tip: usize,
    /// Its height.
    pub height: f64,
}

/// The geometry of a drawn dendrogram.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Layout {
    /// The tips, from left to right.
    pub tips: Vec<Tip>,
    /// The links, depth first: each comes after those of its first child, then of its second.
    pub links: Vec<Link>,
    /// The merges below the tops of the folded clusters.
    pub hidden: Vec<Hidden>,
}

enum Step {
    Enter {
        node: usize,
        level: usize,
    },
    /// Passes from the first child to the second.
    Cross {
        height: f64,
    },
    Join {
        node: usize,
    },
}

/// The top of a subtree that is drawn and waits for its parent.
struct Drawn {
    position: f64,
    height: f64,
    tip: Option<usize>,
}

impl Dendrogram {
    /// The coordinates of a drawing of the tree.
    ///
    /// ```
    /// use clustrs::tree::{Dendrogram, LayoutOptions};
    ///
    /// let tree = Dendrogram::from_linkage_matrix(&[[0.0, 2.0, 1.0, 2.0], [1.0, 3.0, 4.0, 3.0]])?;
    /// let top = tree.layout(LayoutOptions::default()).links[1];
    /// assert_eq!((top.legs, top.feet, top.height), ([0.5, 2.0], [0.0, 1.0], 4.0));
    /// # Ok::<(), clustrs::Error>(())
    /// ```
    pub fn layout(&self, options: LayoutOptions) -> Layout {
        let mut layout = Layout::default();
        let mut steps = vec![Step::Enter { node: self.root(), level: 0 }];
        let (mut drawn, mut open_groups) = (Vec::new(), Vec::new());
        let (mut groups_ended, mut in_group) = (0, false);
        while let Some(step) = steps.pop() {
            match step {
                Step::Enter { node, level } => match self.merge_of(node) {
                    Some(merge) if !self.is_folded(node, level, options.truncation) => {
                        let [first, second] = self
                            .children_in(merge, options.order)
                            .map(|node| Step::Enter { node, level: level + 1 });
                        let cross = Step::Cross { height: merge.height };
                        steps.extend([Step::Join { node }, second, cross, first]);
                    }
                    folded => {
                        let tip = layout.tips.len();
                        layout.tips.push(Tip { node, link: None });
                        let position = (tip as f64 + 0.5) * options.spacing;
                        drawn.push(Drawn { position, height: 0.0, tip: Some(tip) });
                        if let Some(merge) = folded {
                            self.hide_below(merge, tip, &mut layout.hidden);
                        }
                    }
                },
                Step::Cross { height } => {
                    let below = height < options.group_below;
                    groups_ended += usize::from(in_group && !below);
                    in_group = below;
                    open_groups.push(below.then_some(groups_ended));
                }
                Step::Join { node } => {
                    let [second, first] = [drawn.pop(), drawn.pop()].map(|top| top.expect("drawn"));
                    for tip in first.tip.into_iter().chain(second.tip) {
                        layout.tips[tip].link = Some(layout.links.len());
                    }
                    let legs = [first.position, second.position];
                    let (feet, height) = ([first.height, second.height], self.height(node));
                    let group = open_groups.pop().flatten();
                    layout.links.push(Link { node, legs, feet, height, group });
                    drawn.push(Drawn { position: (legs[0] + legs[1]) / 2.0, height, tip: None });
                }
            }
        }
        layout
    }

    fn is_folded(&self, cluster: usize, level: usize, truncation: Truncation) -> bool {
        match truncation {
            Truncation::None => false,
            Truncation::Tips(tips) => cluster < (2 * self.leaves()).saturating_sub(tips),
            Truncation::Levels(levels) => level > levels && cluster > self.leaves(),
        }
    }

    fn children_in(&self, merge: &Merge, order: ChildOrder) -> [usize; 2] {
        let [left, right] = merge.children();
        let swap = match order {
            ChildOrder::Stored => false,
            ChildOrder::SizeAscending => self.size(left) > self.size(right),
            ChildOrder::SizeDescending => self.size(left) <= self.size(right),
            ChildOrder::HeightAscending => self.height(left) > self.height(right),
            ChildOrder::HeightDescending => self.height(left) <= self.height(right),
        };
        if swap { [right, left] } else { [left, right] }
    }

    fn hide_below(&self, top: &Merge, tip: usize, hidden: &mut Vec<Hidden>) {
        let mut pending = vec![top.right, top.left];
        while let Some(node) = pending.pop() {
            if let Some(merge) = self.merge_of(node) {
                hidden.push(Hidden { tip, height: merge.height });
                pending.extend([merge.right, merge.left]);
            }
        }
    }
}
