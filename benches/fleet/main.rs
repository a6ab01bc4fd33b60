//! Measures the controller on the sandbox. `docs/performance.md` has the method and the figures.

mod delay;
mod floor;
mod footprint;
mod incremental;
mod kept;
mod mass;
mod meters;
mod mirror;
mod objects;
mod restart;
mod rig;
mod rollouts;
mod seed;
mod viewing;

use anyhow::{Result, bail};

const ALL: [&str; 11] = [
    "one",
    "far",
    "incremental",
    "hundred",
    "members",
    "fleet",
    "strangers",
    "releases",
    "mass-400",
    "mass-4000",
    "kept-4000",
];

#[tokio::main]
async fn main() -> Result<()> {
    let mut names: Vec<_> = std::env::args().skip(1).filter(|word| word != "--bench").collect();
    if names.is_empty() {
        names = ALL.map(String::from).into();
    }
    for name in names {
        println!("{name}");
        let sized = name.split_once('-').and_then(|(kind, size)| Some((kind, size.parse().ok()?)));
        match (name.as_str(), sized) {
            ("one", _) => rollouts::one(2, 21).await?,
            ("far", _) => rollouts::far().await?,
            ("incremental", _) => incremental::run().await?,
            ("hundred", _) => rollouts::hundred().await?,
            ("members", _) => rollouts::one(8, 5).await?,
            ("fleet", _) => rollouts::fleet().await?,
            ("strangers", _) => footprint::strangers().await?,
            ("releases", _) => footprint::releases().await?,
            (_, Some(("mass", size))) => mass::run(size).await?,
            (_, Some(("kept", size))) => kept::run(size).await?,
            _ => bail!("there is no benchmark {name}: choose from {}", ALL.join(", ")),
        }
    }
    Ok(())
}
