use std::collections::BTreeMap;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

pub fn read(path: &Path) -> String {
    fs_err::read_to_string(path).unwrap()
}

/// Writes a file, and the folders above it.
pub fn write(path: &Path, content: impl AsRef<[u8]>) {
    fs_err::create_dir_all(path.parent().unwrap()).unwrap();
    fs_err::write(path, content).unwrap();
}

/// Each file under `root` with its bytes. An executable's path ends in `*`, and a link's in `@`.
pub fn files_in(root: &Path) -> BTreeMap<String, Vec<u8>> {
    let mut files = BTreeMap::new();
    let mut folders = vec![root.to_owned()];
    while let Some(folder) = folders.pop() {
        for entry in fs_err::read_dir(folder).unwrap() {
            let path = entry.unwrap().path();
            let (name, metadata) =
                (path.strip_prefix(root).unwrap().display(), fs_err::symlink_metadata(&path).unwrap());
            if metadata.is_symlink() {
                files.insert(
                    format!("{name}@"),
                    fs_err::read_link(&path).unwrap().into_os_string().into_encoded_bytes(),
                );
            } else if metadata.is_file() {
                let mark = if metadata.permissions().mode() & 0o100 == 0 { "" } else { "*" };
                files.insert(format!("{name}{mark}"), fs_err::read(&path).unwrap());
            } else {
                folders.push(path);
            }
        }
    }
    files
}
