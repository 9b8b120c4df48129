//! Measures the workspace's share of a turn: `cargo run --release -p goalpost-host --example workspace_speed [FILES]...`

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use goalpost_host::workspace::{CHECK_TIME_LIMIT, Workspace};

const TURNS: usize = 21;
const EDITS_PER_TURN: usize = 3;

#[tokio::main]
async fn main() -> Result<()> {
    let sizes: Vec<usize> = std::env::args().skip(1).map(|size| size.parse()).collect::<Result<_, _>>()?;
    println!("| files | baseline | did a call change files (median) | end of a turn (median) | (slowest) |");
    println!("|---|---|---|---|---|");
    for files in if sizes.is_empty() { vec![1000, 100_000] } else { sizes } {
        measure(files).await?;
    }
    Ok(())
}

async fn measure(files: usize) -> Result<()> {
    let (root, state) = (tempfile::tempdir()?, tempfile::tempdir()?);
    std::fs::write(root.path().join(".gitignore"), "/build\n*.log\n*.tmp\n")?;
    (0..files).try_for_each(|file| write(root.path(), file, 0))?;
    // Files younger than this are read on every scan, which a real project's are not.
    tokio::time::sleep(Duration::from_secs(3)).await;

    let started = Instant::now();
    let baseline = Workspace::open(root.path(), state.path()).await?.baseline("goal").await?;
    let taking = started.elapsed();
    let (mut calls, mut turns) = (Vec::new(), Vec::new());
    for turn in 1..=TURNS {
        (0..EDITS_PER_TURN).try_for_each(|edit| write(root.path(), (turn * EDITS_PER_TURN + edit) % files, turn))?;
        let started = Instant::now();
        ensure!(baseline.changed().await?, "the edits went unseen");
        calls.push(started.elapsed());
        let started = Instant::now();
        let evidence = baseline.evidence(&["true".to_owned()], CHECK_TIME_LIMIT).await?;
        turns.push(started.elapsed());
        ensure!(evidence.diff.contains(&format!("+// turn {turn}\n")), "the diff misses the edits");
    }
    calls.sort();
    turns.sort();
    println!(
        "| {files} | {taking:.0?} | {:.1?} | {:.1?} | {:.1?} |",
        calls[TURNS / 2],
        turns[TURNS / 2],
        turns[TURNS - 1]
    );
    Ok(())
}

/// About 2 kB of source, 25 files to a folder.
fn write(root: &Path, file: usize, turn: usize) -> std::io::Result<()> {
    let folder = root.join(format!("crate{}/module{}", file / 1000, file / 25));
    std::fs::create_dir_all(&folder)?;
    let lines: String = (0..50).map(|line| format!("fn function_{file}_{line}() -> usize {{ {line} }}\n")).collect();
    std::fs::write(folder.join(format!("file{file}.rs")), format!("// turn {turn}\n{lines}"))
}
