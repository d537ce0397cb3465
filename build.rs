//! Embeds `cases/` and `schemas/`, so that the binary works away from the checkout.

use std::{env, error::Error, fmt::Write, fs, path::Path};

fn main() -> Result<(), Box<dyn Error>> {
    for folder in ["cases", "schemas"] {
        println!("cargo::rerun-if-changed={folder}");
        let root = Path::new(&env::var("CARGO_MANIFEST_DIR")?).join(folder);
        let mut table = String::from("&[\n");
        for entry in walkdir::WalkDir::new(&root).sort_by_file_name() {
            let entry = entry?;
            if entry.file_type().is_file() {
                let name = entry.path().strip_prefix(&root)?.to_string_lossy().replace('\\', "/");
                // Cargo may reuse this table for a copy of the project, so it holds no full path.
                let path = format!("/{folder}/{name}");
                let path = format!(r#"concat!(env!("CARGO_MANIFEST_DIR"), {path:?})"#);
                writeln!(table, "({name:?}, include_str!({path})),")?;
            }
        }
        table.push(']');
        fs::write(Path::new(&env::var("OUT_DIR")?).join(format!("{folder}.rs")), table)?;
    }
    Ok(())
}
