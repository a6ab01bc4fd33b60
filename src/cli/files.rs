//! Reading the objects in files and folders.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use baton_core::bundle::nesting::yaml_objects;
use baton_core::model::yaml::MOST_BYTES;
use serde_json::Value;

use crate::ship::Document;

const MOST_FILES: usize = 2000;
/// Ten times what a Release can hold.
const MOST_OBJECTS: usize = 5000;

/// The YAML or JSON documents of a file. `-` is standard input.
pub fn documents(path: &Path) -> Result<Vec<Value>> {
    let read = || {
        let input: Box<dyn Read> =
            if path == "-" { Box::new(std::io::stdin()) } else { Box::new(File::open(path)?) };
        let mut text = Vec::new();
        input.take(MOST_BYTES as u64 + 1).read_to_end(&mut text)?;
        ensure!(text.len() <= MOST_BYTES, "it is larger than {} MiB", MOST_BYTES >> 20);
        yaml_objects(&text).map_err(anyhow::Error::msg)
    };
    read().with_context(|| path.display().to_string())
}

/// The Kubernetes objects of a file.
pub fn read(path: &Path) -> Result<Vec<Value>> {
    with_kinds(path, documents(path)?)
}

fn with_kinds(path: &Path, documents: Vec<Value>) -> Result<Vec<Value>> {
    match documents.iter().position(|object| !object["kind"].is_string()) {
        Some(index) => {
            bail!("{}: document {} is not a Kubernetes object, as it has no kind", path.display(), index + 1)
        }
        None => Ok(documents),
    }
}

/// The objects in some files and folders, and a sentence on each thing there that may be missed.
#[derive(Default)]
pub struct Found {
    pub documents: Vec<Document>,
    pub notes: Vec<String>,
    files: usize,
}

impl Found {
    /// As with kubectl, a folder gives its `.yaml`, `.yml` and `.json` files, and its subfolders only if asked.
    pub fn read(paths: &[PathBuf], is_recursive: bool) -> Result<Self> {
        let mut found = Self::default();
        for path in paths {
            let before = found.documents.len();
            match path.is_dir() {
                true => found.read_folder(path, is_recursive)?,
                false => found.add(path, read(path)?)?,
            }
            // An empty file, or a pipe whose first half failed, would otherwise take objects away.
            ensure!(
                found.documents.len() > before,
                "{} has no Kubernetes object. {}",
                if path == "-" { "standard input".into() } else { path.display().to_string() },
                found.notes.join(" ")
            );
        }
        Ok(found)
    }

    pub fn add(&mut self, path: &Path, objects: Vec<Value>) -> Result<()> {
        self.documents
            .extend(objects.into_iter().map(|object| Document { file: path.display().to_string(), object }));
        ensure!(self.documents.len() <= MOST_OBJECTS, "there are more than {MOST_OBJECTS} objects");
        Ok(())
    }

    fn read_folder(&mut self, folder: &Path, is_recursive: bool) -> Result<()> {
        for path in entries(folder)? {
            self.files += 1;
            ensure!(self.files <= MOST_FILES, "{}: there are more than {MOST_FILES} files", folder.display());
            if !path.is_dir() {
                self.read_file_of(folder, &path)?;
            } else if is_recursive {
                self.read_folder(&path, true)?;
            } else if entries(&path).is_ok_and(|inside| !inside.is_empty()) {
                self.notes.push(format!("The folder {} is left out. -R reads subfolders.", path.display()));
            }
        }
        Ok(())
    }

    fn read_file_of(&mut self, folder: &Path, path: &Path) -> Result<()> {
        let documents = documents(path)?;
        let is_other = |it: &Value| it.get("kind").is_none() && it.get("metadata").is_none();
        if path.file_stem().is_some_and(|it| it == "kustomization") {
            let mut fields = documents.iter().filter_map(Value::as_object).flat_map(|it| it.keys());
            if let Some(field) =
                fields.find(|it| !["apiVersion", "kind", "metadata", "resources"].contains(&it.as_str()))
            {
                bail!(
                    "{} has {field:.63}, which -f would ignore: use -k {}",
                    path.display(),
                    folder.display()
                );
            }
            let resources = documents.iter().filter_map(|it| it["resources"].as_array()).flatten();
            let is_beside =
                |name: &&str| !name.trim_start_matches("./").contains('/') && folder.join(name).is_file();
            if let Some(other) = resources.filter_map(Value::as_str).find(|name| !is_beside(name)) {
                bail!(
                    "{} takes objects from {other:.200}, which -f would miss: use -k {}",
                    path.display(),
                    folder.display()
                );
            }
            self.notes.push(format!(
                "{} is left out, and every file beside it is read. -k goes by its list.",
                path.display()
            ));
        } else if !documents.is_empty() && documents.iter().all(is_other) {
            self.notes.push(format!("{} is left out, as it has no Kubernetes object.", path.display()));
        } else {
            self.add(path, with_kinds(path, documents)?)?;
        }
        Ok(())
    }
}

/// Subfolders and manifests, by name. Editors and macOS leave hidden files that only look like manifests.
fn entries(folder: &Path) -> Result<Vec<PathBuf>> {
    let listed: std::io::Result<Vec<_>> =
        folder.read_dir().and_then(|all| all.map(|it| Ok(it?.path())).collect());
    let mut paths = listed.with_context(|| folder.display().to_string())?;
    paths.retain(|path| {
        let is_hidden = path.file_name().is_some_and(|it| it.as_encoded_bytes().starts_with(b"."));
        let is_manifest = ["yaml", "yml", "json"]
            .iter()
            .any(|it| path.extension().is_some_and(|own| own.eq_ignore_ascii_case(it)));
        !is_hidden && (is_manifest || path.is_dir())
    });
    paths.sort();
    Ok(paths)
}

#[cfg(test)]
mod tests {
    use super::*;

    const MAP: &str =
        "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: a\ndata:\n  text: |\n    one\n    two\n";

    fn found(files: &[(&str, &str)], is_recursive: bool) -> Result<Found> {
        let folder = tempfile::tempdir().unwrap();
        for (name, text) in files {
            std::fs::create_dir_all(folder.path().join(name).parent().unwrap()).unwrap();
            std::fs::write(folder.path().join(name), text).unwrap();
        }
        Found::read(&[folder.path().into()], is_recursive)
    }

    #[test]
    fn a_file_as_people_save_it_reads_like_a_clean_one() {
        let clean = found(&[("a.yaml", MAP)], false).unwrap().documents.remove(0).object;
        for text in [
            MAP.replace('\n', "\r\n"),
            format!("\u{feff}{MAP}"),
            format!("\u{feff}---\r\n# nothing\r\n---\r\n{MAP}---\n---\n"),
            format!("---\n\u{feff}{MAP}"),
            format!("\u{feff}{}", serde_json::json!({"apiVersion": "v1", "kind": "List", "items": [clean]})),
        ] {
            let read = found(&[("a.YML", &text)], false).unwrap().documents;
            assert_eq!(Vec::from_iter(read.iter().map(|it| &it.object)), [&clean], "{text:?}");
        }
    }

    #[test]
    fn what_is_no_manifest_is_left_out_and_what_may_be_one_is_named() {
        for (name, text, expected) in [
            ("README.md", "# A: b: c", Ok("")),
            ("._a.yaml", "\0\u{5}", Ok("")),
            ("empty.yaml", "# later", Ok("")),
            ("values.yaml", "replicas: 1", Ok("values.yaml is left out")),
            ("more/b.yaml", MAP, Ok("-R reads subfolders")),
            ("kustomization.yaml", "resources: [a.yaml]", Ok("-k goes by its list")),
            ("kustomization.yaml", "resources: [../base, a.yaml]", Err("from ../base, which -f would miss")),
            ("kustomization.yaml", "images: [{name: a}]", Err("has images, which -f would ignore")),
            (
                "b.yaml",
                "knd: Service\nmetadata: {name: b}",
                Err("b.yaml: document 1 is not a Kubernetes object"),
            ),
            ("b.yaml", "a: [", Err("b.yaml: ")),
        ] {
            match (found(&[("a.yaml", MAP), (name, text)], false), expected) {
                (Ok(found), Ok(note)) => {
                    assert_eq!((found.documents.len(), found.notes.len()), (1, note.len().min(1)), "{name}");
                    assert!(found.notes.concat().contains(note), "{:?}", found.notes);
                }
                (Err(error), Err(why)) => assert!(format!("{error:#}").contains(why), "{error:#}"),
                _ => panic!("{name}"),
            }
        }
        assert_eq!(found(&[("a.yaml", MAP), ("more/b.yaml", MAP)], true).unwrap().documents.len(), 2);
        assert!(
            found(&[("README.md", "")], true)
                .is_err_and(|it| it.to_string().contains("no Kubernetes object"))
        );
    }
}
