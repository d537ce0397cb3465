//! The layers of `docs/architecture.md`: imports point down, and files form no circle.

mod support;

use std::collections::{BTreeMap, BTreeSet};

use support::*;
use syn::{UseTree, visit::Visit};

/// Lowest first.
const LAYERS: &[&[&str]] = &[
    &["wire", "files"],
    &["capture"],
    &["findings"],
    &["screen"],
    &["stream_json", "managed_agents"],
    &["check"],
    &["agent"],
    &["script"],
    &["transport"],
    &["gate", "stand_in", "record", "cases", "fixture"],
    &["report"],
    &["cli"],
];

/// A module or an item, from the crate's root.
type Path = Vec<String>;

#[derive(Default)]
struct File {
    /// What its `use` declarations name, by the name that they give it.
    names: BTreeMap<String, Path>,
    /// Every path that it uses. A re-export is no use.
    uses: Vec<Path>,
}

impl File {
    fn declare(&mut self, tree: &UseTree, mut path: Path, is_re_export: bool) {
        let (segment, name) = match tree {
            UseTree::Path(step) => {
                path.push(step.ident.to_string());
                return self.declare(&step.tree, path, is_re_export);
            }
            UseTree::Group(group) => {
                for item in &group.items {
                    self.declare(item, path.clone(), is_re_export);
                }
                return;
            }
            UseTree::Name(name) => (name.ident.to_string(), name.ident.to_string()),
            UseTree::Rename(name) => (name.ident.to_string(), name.rename.to_string()),
            UseTree::Glob(_) => ("*".to_owned(), "*".to_owned()),
        };
        path.push(segment);
        if !is_re_export {
            self.uses.push(path.clone());
        }
        self.names.insert(name, path);
    }
}

impl Visit<'_> for File {
    fn visit_item_use(&mut self, item: &syn::ItemUse) {
        self.declare(&item.tree, Vec::new(), !matches!(item.vis, syn::Visibility::Inherited));
    }

    fn visit_path(&mut self, path: &syn::Path) {
        let steps: Path = path.segments.iter().map(|step| step.ident.to_string()).collect();
        if steps.len() > 1 {
            self.uses.push(steps);
        }
        syn::visit::visit_path(self, path);
    }

    fn visit_visibility(&mut self, _: &syn::Visibility) {}

    /// The only inline modules are tests.
    fn visit_item_mod(&mut self, _: &syn::ItemMod) {}
}

struct Crate(BTreeMap<Path, File>);

impl Crate {
    fn parse(sources: impl Iterator<Item = (String, String)>) -> Self {
        let file = |(name, source): (String, String)| {
            let steps = name.split('/').filter(|step| !["mod", "lib"].contains(step));
            let mut file = File::default();
            file.visit_file(&syn::parse_file(&source).unwrap());
            (steps.map(str::to_owned).collect(), file)
        };
        Self(sources.map(file).collect())
    }

    fn turnspec() -> Self {
        let name = |path: &std::path::Path| {
            let name = path.strip_prefix(root().join("src")).unwrap().with_extension("");
            name.to_str().unwrap().replace('\\', "/")
        };
        Self::parse(files("src", "rs").iter().map(|path| (name(path), read(path))))
    }

    /// The file that defines what `path` means in `module`, through any re-exports.
    fn definer(&self, module: &[String], path: &[String]) -> Path {
        let Some((step, rest)) = path.split_first() else { return module.to_vec() };
        let child = [module, std::slice::from_ref(step)].concat();
        match (step.as_str(), self.0[module].names.get(step)) {
            ("crate", _) => self.definer(&[], rest),
            ("super", _) => self.definer(&module[..module.len() - 1], rest),
            ("self", _) => self.definer(module, rest),
            _ if self.0.contains_key(&child) && (!rest.is_empty() || !module.is_empty()) => {
                self.definer(&child, rest)
            }
            (_, Some(named)) if named.len() > 1 && named[0] != *step => {
                self.definer(module, &[named, rest].concat())
            }
            _ if self.0.contains_key(&child) => child,
            _ => module.to_vec(),
        }
    }

    fn imports(&self) -> BTreeSet<(&Path, Path)> {
        let all = self.0.iter().flat_map(|(module, file)| {
            file.uses.iter().map(move |path| (module, self.definer(module, path)))
        });
        all.filter(|(from, to)| from != &to && !to.is_empty() && !from.is_empty()).collect()
    }

    fn upward_imports(&self) -> Vec<String> {
        let layer = |path: &Path| {
            let found = LAYERS.iter().position(|layer| layer.contains(&&*path[0]));
            found.unwrap_or_else(|| panic!("{} is in no layer", path[0]))
        };
        // The agent and the checker test each other only while they share nothing but the wire.
        let is_allowed = |from: &Path, to: &Path| match &*from[0] {
            "agent" => to[0] == "agent" || to[0] == "wire" || *to == ["capture", "writer"],
            _ => layer(to) <= layer(from),
        };
        let imports = self.imports().into_iter().filter(|(from, to)| !is_allowed(from, to));
        imports.map(|(from, to)| format!("{} -> {}", from.join("/"), to.join("/"))).collect()
    }

    /// A folder's `mod.rs` may declare a type whose methods are in the files below it.
    fn circles(&self) -> Vec<String> {
        let mut imports = self.imports();
        imports.retain(|(from, to)| !from.starts_with(to));
        let leads_back = |(from, to): &&(&Path, Path)| {
            let mut seen = BTreeSet::new();
            let mut open = vec![to];
            while let Some(file) = open.pop() {
                let next = imports.iter().filter(|(from, _)| *from == file).map(|(_, to)| to);
                open.extend(next.filter(|to| seen.insert(*to)));
            }
            seen.contains(from)
        };
        let show = |(from, to): &(&Path, Path)| [from.join("/"), to.join("/")].join(" -> ");
        imports.iter().filter(leads_back).map(show).collect()
    }
}

#[test]
fn imports_point_down() {
    assert_eq!(Crate::turnspec().upward_imports(), [""; 0]);
}

#[test]
fn files_form_no_circle() {
    assert_eq!(Crate::turnspec().circles(), [""; 0]);
}

#[test]
fn the_agent_and_scripts_are_pure() {
    for path in ["src/wire", "src/agent", "src/script"].map(|layer| files(layer, "rs")).concat() {
        let source = read(&path);
        for effect in ["fs::", "net::", "thread::spawn", "process::", "env::", "::now()"] {
            assert!(!source.contains(effect), "{} uses {effect}", path.display());
        }
    }
}

#[test]
fn a_bad_import_is_seen_through_a_re_export() {
    let sources = [
        ("lib", "pub use check::Checker;"),
        ("check/mod", "pub use checker::Checker;"),
        ("check/checker", "use crate::wire::{frame::Frame}; pub struct Checker;"),
        ("wire/mod", ""),
        ("wire/frame", "pub struct Frame(crate::Checker);"),
    ];
    let bad = Crate::parse(sources.into_iter().map(|(name, text)| (name.into(), text.into())));
    assert_eq!(bad.upward_imports(), ["wire/frame -> check/checker"]);
    assert_eq!(bad.circles().len(), 2);
}
