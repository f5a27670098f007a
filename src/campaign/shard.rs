//! `--shard I/N`, and its index from Slurm or Kubernetes.

use serde::{Deserialize, Serialize};

const MOST_SHARDS: u32 = 10_000;

/// `index` counts from 1.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Shard {
    pub(crate) index: u32,
    pub(crate) count: u32,
}

impl Shard {
    /// `I/N`, `auto/N`, or `auto` for the whole of a Slurm array. `env` gives a variable's value.
    fn read(text: &str, env: &dyn Fn(&str) -> Option<String>) -> Result<Shard, String> {
        let unfit = || "write it as `2/8`, or as `auto/8` under Slurm or Kubernetes".to_owned();
        let variable = |name: &str| {
            let number = |text: String| text.trim().parse::<u32>().map_err(|_| format!("{name} is not a number"));
            env(name).filter(|text| !text.is_empty()).map(number).transpose()
        };
        let (index, count) = text.split_once('/').map_or((text, None), |(index, count)| (index, Some(count)));
        let is_auto = index.trim().eq_ignore_ascii_case("auto");
        let count = match count {
            Some(count) => count.trim().parse().map_err(|_| unfit())?,
            None if !is_auto => return Err(unfit()),
            None => match ["MIN", "MAX", "COUNT"].map(|name| variable(&format!("SLURM_ARRAY_TASK_{name}"))) {
                [Ok(Some(min @ ..=1)), Ok(Some(max)), Ok(Some(count))]
                    if max.checked_sub(min) == count.checked_sub(1) =>
                {
                    count
                }
                _ => return Err("only a whole Slurm array tells the number of shards; write it, as in `auto/8`".into()),
            },
        };
        if !(1..=MOST_SHARDS).contains(&count) {
            return Err(format!("there may be 1 to {MOST_SHARDS} shards"));
        }
        let index = if !is_auto {
            index.trim().parse().map_err(|_| unfit())?
        } else if let Some(task) = variable("SLURM_ARRAY_TASK_ID")? {
            // So that arrays may start at 0 or 1, and a task that is submitted again alone keeps its shard.
            if task == 0 { count } else { task }
        } else if let Some(index) = variable("JOB_COMPLETION_INDEX")? {
            index.saturating_add(1)
        } else {
            return Err("`auto` needs SLURM_ARRAY_TASK_ID or JOB_COMPLETION_INDEX, and neither is set".into());
        };
        if !(1..=count).contains(&index) {
            return Err(format!("there is no shard {index}: they count from 1 to {count}"));
        }
        Ok(Shard { index, count })
    }
}

impl std::str::FromStr for Shard {
    type Err = String;

    fn from_str(text: &str) -> Result<Shard, String> {
        Shard::read(text, &|name| std::env::var(name).ok())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `env` is as in `ID=2 MAX=3`, where a short name is Slurm's.
    fn read(text: &str, env: &str) -> Result<(u32, u32), String> {
        let value = |name: &str| {
            let short = name.trim_start_matches("SLURM_ARRAY_TASK_");
            env.split(' ').find_map(|pair| pair.strip_prefix(short)?.strip_prefix('=')).map(String::from)
        };
        Shard::read(text, &value).map(|shard| (shard.index, shard.count))
    }

    #[test]
    fn the_index_is_given_or_comes_from_a_scheduler() {
        assert_eq!(read(" 2 / 8", "ID=5"), Ok((2, 8)));
        assert_eq!(read("Auto/4", "JOB_COMPLETION_INDEX=0"), Ok((1, 4)));
        assert_eq!(read("auto/4", "ID=3 MIN=3 MAX=3 COUNT=1"), Ok((3, 4)));
        assert_eq!(read("auto", "ID=4 MIN=1 MAX=4 COUNT=4"), Ok((4, 4)));
        assert_eq!(read("auto", "ID=0 MIN=0 MAX=3 COUNT=4"), Ok((4, 4)));
    }

    #[test]
    fn an_index_that_would_leave_a_gap_is_refused() {
        for (text, env, why) in [
            ("0/4", "", "count from 1"),
            ("5/4", "", "count from 1"),
            ("1/0", "", "1 to 10000"),
            ("4", "", "write it as"),
            ("auto/4", "", "neither is set"),
            ("auto/4", "JOB_COMPLETION_INDEX=4", "no shard 5"),
            ("auto/4", "ID=x", "not a number"),
            ("auto", "JOB_COMPLETION_INDEX=1", "auto/8"),
            ("auto", "ID=3 MIN=1 MAX=7 COUNT=4", "whole Slurm array"),
            ("auto", "ID=3 MIN=3 MAX=3 COUNT=1", "whole Slurm array"),
        ] {
            assert!(read(text, env).unwrap_err().contains(why), "{text} {env}");
        }
    }
}
