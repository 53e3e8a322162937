//! The inputs of a compile that takes in native code, which the compiler does not list.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use object::read::ReadCache;
use object::read::archive::ArchiveFile;

use super::call::RustcCall;
use crate::cache::folders::Folders;
use crate::cache::inputs::{Input, UnitInputs};
use crate::cache::miss::Miss;
use crate::process::lookup;

const LINKER_VARIABLES: [&str; 4] = ["COMPILER_PATH", "GCC_EXEC_PREFIX", "LD_RUN_PATH", "LIBRARY_PATH"];
const SYSTEM_LIBRARY_FOLDERS: [&str; 4] = ["/usr/lib", "/usr/lib64", "/usr/local/lib", "/usr/local/lib64"];
/// This file is written again whenever the system's package manager installs a library.
const SYSTEM_LIBRARY_INDEX: &str = "/etc/ld.so.cache";

/// Whether the compiler has bundled a native library into this Rust library. Only the result can tell, since a macro
/// may have asked for that.
pub(super) fn has_foreign_code(library: &Path) -> bool {
    let Ok(file) = File::open(library) else { return true };
    let data = ReadCache::new(file);
    let Ok(archive) = ArchiveFile::parse(&data) else { return true };
    let stem = library.file_stem().unwrap_or_default().as_encoded_bytes();
    let own_starts = [b"lib.rmeta", stem.strip_prefix(b"lib").unwrap_or(stem)];
    !archive.members().all(|member| {
        member.is_ok_and(|member| own_starts.iter().any(|start| member.name().starts_with(start)))
    })
}

/// Adds the native libraries that the crate may bundle or be linked with.
pub(super) fn add_native_libraries(
    inputs: &mut UnitInputs,
    call: &RustcCall,
    folders: &Folders,
) -> Result<(), Miss> {
    call.search_folders(false).try_for_each(|folder| inputs.add(Input::LinkFolder, &folder, folders))
}

/// Adds the linker, the folders that its arguments name, and the system's libraries.
pub(super) fn add_linker(inputs: &mut UnitInputs, call: &RustcCall, folders: &Folders) -> Result<(), Miss> {
    let driver = call.codegen("linker").next_back().unwrap_or("cc");
    let chosen = call.linker_arguments().filter_map(|argument| argument.strip_prefix("-fuse-ld="));
    let chosen = chosen.map(|name| if name.contains('/') { name.to_owned() } else { format!("ld.{name}") });
    for program in [driver, "ld"].map(str::to_owned).into_iter().chain(chosen) {
        inputs.add(Input::Program, program.as_ref(), folders)?;
    }
    inputs.add_variables(LINKER_VARIABLES);
    if lookup::on_own_path(driver.as_ref()).is_some_and(|program| is_script(&program)) {
        inputs.add_whole_environment();
    }

    for argument in call.linker_arguments() {
        let names_linker = argument.contains("-fuse-ld=") || argument.contains("--ld-path=");
        for word in argument.split([',', '=']) {
            let path = call
                .cwd
                .join(["-L", "-B"].iter().find_map(|prefix| word.strip_prefix(prefix)).unwrap_or(word));
            // A linker script or a file of arguments may name any other file.
            let names_script = word.starts_with("-T") || word.starts_with('@') || word == "--script";
            if names_script || (path.is_file() && !names_linker) {
                return Err(Miss::Option(format!("-Clink-arg={argument}")));
            } else if path.exists() {
                inputs.add(if path.is_dir() { Input::LinkFolder } else { Input::File }, &path, folders)?;
            }
        }
    }

    let of_architecture = PathBuf::from(format!("/usr/lib/{}-linux-gnu", std::env::consts::ARCH));
    let mut searched =
        Vec::from_iter(SYSTEM_LIBRARY_FOLDERS.map(PathBuf::from).into_iter().chain([of_architecture]));
    searched.extend(std::env::var_os("LIBRARY_PATH").iter().flat_map(std::env::split_paths));
    searched.iter().try_for_each(|folder| inputs.add(Input::LinkFolder, &call.cwd.join(folder), folders))?;
    inputs.add(Input::File, SYSTEM_LIBRARY_INDEX.as_ref(), folders)
}

fn is_script(program: &Path) -> bool {
    let mut start = [0; 2];
    File::open(program).and_then(|mut file| file.read_exact(&mut start)).is_ok() && start == *b"#!"
}
