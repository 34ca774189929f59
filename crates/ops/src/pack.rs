//! Writing skills' tarballs to a folder.

use std::io::BufWriter;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use rayon::prelude::*;
use skillpkg_format::skill::{Skill, discover};
use skillpkg_format::tarball::{self, Packed};
use skillpkg_format::{Error, Name, Observer, Result, error};
use tempfile::TempPath;

#[derive(Debug)]
pub struct Archive {
    pub name: Name,
    pub path: PathBuf,
    pub packed: Packed,
}

/// Packs every skill under `paths` into `out`, as `NAME-VERSION.tar.gz`. One fault writes none, and all are reported.
pub fn pack(paths: &[PathBuf], rename: Option<&Name>, out: &Path, observer: &dyn Observer) -> Result<Vec<Archive>> {
    let summary = |count| format!("{count} skills cannot be packed");
    let found = discover(paths, rename, observer);
    Error::gather(found.failed.into_iter().map(|failure| failure.error).collect(), summary)?;

    fs_err::create_dir_all(out)?;
    let real = fs_err::canonicalize(out)?;
    let is_around = |skill: &&Skill| fs_err::canonicalize(&skill.folder).is_ok_and(|it| real.starts_with(it));
    for holder in found.skills.iter().filter(is_around) {
        for name in found.skills.iter().map(file_name) {
            if holder.would_hold(&real.join(&name))? {
                return Err(error!(
                    Invalid,
                    "this tarball would become a file of `{}`, and be published with it", holder.name
                )
                .at(out.join(name))
                .hint("list it or its folder in `.skillignore`, or give `--out` a folder outside the skill"));
            }
        }
    }
    observer.begin("Packing", found.skills.len());
    let staged: Vec<_> = found.skills.par_iter().map(|skill| stage(skill, out)).inspect(|_| observer.step()).collect();
    Error::gather(staged.iter().filter_map(|staged| staged.as_ref().err().cloned()).collect(), summary)?;

    let keep = |(skill, (file, packed)): (&Skill, (TempPath, Packed))| {
        let path = out.join(file_name(skill));
        file.persist(&path).map_err(|fault| error!(Io, "cannot write this file: {}", fault.error).at(&path))?;
        Ok(Archive { name: skill.name.clone(), path, packed })
    };
    found.skills.iter().zip(staged.into_iter().flatten()).map(keep).collect()
}

fn file_name(skill: &Skill) -> String {
    let version = skill.manifest.version.as_ref().map(|version| format!("-{version}")).unwrap_or_default();
    format!("{}{version}.tar.gz", skill.name)
}

/// Packs `skill` into a temporary file in `folder`.
pub(crate) fn stage(skill: &Skill, folder: &Path) -> Result<(TempPath, Packed)> {
    let file = tempfile::Builder::new().permissions(PermissionsExt::from_mode(0o666)).tempfile_in(folder)?;
    let packed = tarball::pack(skill, BufWriter::new(file.as_file())).map_err(|error| located(error, &skill.folder))?;
    Ok((file.into_temp_path(), packed))
}

/// Names the skill's folder in an error that names no file.
pub(crate) fn located(error: Error, folder: &Path) -> Error {
    if error.path.is_some() { error } else { error.at(folder) }
}
