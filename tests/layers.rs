//! The layers that the compiler cannot see: what `baton-core` depends on, and cycles within a crate.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::process::Command;

/// The segments of a Rust path, from the name of the crate's folder.
type RustPath = Vec<String>;

fn dependencies(arguments: &[&str]) -> BTreeSet<String> {
    let tree = Command::new(env!("CARGO"))
        .args(["tree", "--locked", "--edges=normal", "--prefix=none"])
        .args(arguments)
        .output()
        .unwrap();
    assert!(tree.status.success(), "{}", String::from_utf8_lossy(&tree.stderr));
    String::from_utf8_lossy(&tree.stdout)
        .lines()
        .filter_map(|it| it.split(' ').next())
        .map(Into::into)
        .collect()
}

#[test]
fn core_has_no_client_and_no_runtime() {
    let (core, controller) = (dependencies(&["-p=baton-core"]), dependencies(&["-p=baton-controller"]));
    for name in ["tokio", "hyper", "kube-client", "kube-runtime", "sqlx"] {
        assert!(controller.contains(name) && !core.contains(name), "{name}");
    }
}

#[test]
fn the_image_has_no_sandbox() {
    assert!(dependencies(&["-p=baton"]).contains("baton-sandbox"));
    assert!(!dependencies(&["-p=baton", "--no-default-features"]).contains("baton-sandbox"));
    assert!(include_str!("../Dockerfile").contains("--no-default-features"));
}

/// Reads a path from the start of `text`. `a::{b, c::{self, d}}` gives `a::b`, `a::c` and `a::c::d`.
fn expand(text: &mut &str, mut prefix: RustPath, paths: &mut Vec<RustPath>) {
    if let Some(group) = text.strip_prefix('{') {
        *text = group;
        while !text.trim_start().starts_with('}') {
            *text = text.trim_start();
            expand(text, prefix.clone(), paths);
            *text = text.trim_start_matches(|it| it != ',' && it != '}').trim_start_matches(',');
        }
        *text = &text.trim_start()[1..];
        return;
    }
    let (name, rest) = text.split_at(text.find(|it: char| !it.is_alphanumeric() && it != '_').unwrap());
    match name {
        "crate" => prefix.truncate(1),
        "super" => _ = prefix.pop(),
        "self" | "" => {}
        name => prefix.push(name.into()),
    }
    *text = rest.trim_start_matches("::");
    if rest.starts_with("::") { expand(text, prefix, paths) } else { paths.push(prefix) }
}

/// The paths that each module names, outside its tests.
fn read_modules(folder: &Path, parent: &RustPath, modules: &mut BTreeMap<RustPath, Vec<RustPath>>) {
    for file in folder.read_dir().unwrap().map(|entry| entry.unwrap().path()) {
        let name = file.file_stem().unwrap().to_str().unwrap().to_owned();
        let own = Some(name.clone()).filter(|name| name != "mod" && name != "lib");
        let module = RustPath::from_iter(parent.iter().cloned().chain(own));
        if file.is_dir() {
            read_modules(&file, &module, modules);
        } else if file.extension().is_some_and(|it| it == "rs") && !name.ends_with("tests") {
            let source = std::fs::read_to_string(&file).unwrap();
            let code = source.split("#[cfg(test)]\nmod tests {").next().unwrap();
            let mut paths = Vec::new();
            for (at, word) in
                ["crate::", "super::", "\nuse ", "\npub use "].iter().flat_map(|it| code.match_indices(it))
            {
                if !code[..at].ends_with("::") {
                    let start = if word.ends_with(' ') { at + word.len() } else { at };
                    expand(&mut &code[start..], module.clone(), &mut paths);
                }
            }
            modules.insert(module, paths);
        }
    }
}

/// The module that defines an item, wherever it is re-exported from.
fn definer(path: &[String], modules: &BTreeMap<RustPath, Vec<RustPath>>) -> RustPath {
    let length = (1..=path.len()).rfind(|length| modules.contains_key(&path[..*length])).unwrap();
    let (module, name) = (&path[..length], path.get(length));
    let from_child =
        |it: &&RustPath| it.len() > length + 1 && it.last() == name && modules.contains_key(&it[..=length]);
    modules[module].iter().find(from_child).map_or(module.to_vec(), |it| definer(it, modules))
}

/// A module may use its parent's items, as it is a part of that.
#[test]
fn no_two_modules_import_each_other() {
    let mut modules = BTreeMap::new();
    read_modules(Path::new("src"), &vec!["baton".into()], &mut modules);
    for folder in Path::new("crates").read_dir().unwrap().map(Result::unwrap) {
        read_modules(
            &folder.path().join("src"),
            &vec![folder.file_name().into_string().unwrap()],
            &mut modules,
        );
    }
    let mut imports = BTreeSet::new();
    for (from, path) in modules.iter().flat_map(|(from, paths)| paths.iter().map(move |path| (from, path))) {
        let to = definer(path, &modules);
        if let Some(fork) = from.iter().zip(&to).position(|(from, to)| from != to) {
            imports.insert((from[..=fork].join("::"), to[..=fork].join("::")));
        }
    }
    assert!(imports.contains(&("core::plan".into(), "core::bundle".into())), "the imports were not read");
    // An import is on a cycle only if its source is imported, and its target imports.
    loop {
        let before = imports.clone();
        imports.retain(|(from, to)| {
            before.iter().any(|it| it.1 == *from) && before.iter().any(|it| it.0 == *to)
        });
        if imports == before {
            break;
        }
    }
    assert!(imports.is_empty(), "these imports form cycles: {imports:#?}");
}
