use super::*;
use crate::seed::Dice;
use serde_json::Value;
use std::collections::BTreeMap;

/// reference.py, beside it, makes this.
fn fixtures(key: &str) -> Vec<Value> {
    let reference: Value = serde_json::from_str(include_str!("../../tests/fixtures/reference.json")).unwrap();
    reference[key].as_array().unwrap().clone()
}

fn numbers(value: &Value) -> Vec<f64> {
    Vec::deserialize(value).unwrap()
}

#[track_caller]
fn agree(ours: f64, theirs: f64, what: &str) {
    assert!((ours - theirs).abs() <= 1e-8 * theirs.abs().max(1e-30), "{what}: {ours}, and not {theirs}");
}

#[test]
fn scaling_and_selection_agree_with_scikit_learn() {
    for fixture in fixtures("selection") {
        let [raw, scaled] = ["raw", "scaled"].map(|key| Vec::<Vec<f64>>::deserialize(&fixture[key]).unwrap());
        let causes: Vec<String> = numbers(&fixture["causes"]).iter().map(f64::to_string).collect();
        let names = (0..raw[0].len()).map(|column| column.to_string()).collect();
        let incidents = Incidents::new(names, raw.concat(), causes.iter().map(String::as_str));
        let model = Model::train(&incidents, &Training { linear: true, ..Training::default() }).unwrap();
        assert_eq!(model.attributes.len(), raw[0].len());
        for Attribute { name, scores, scale, kept, .. } in model.attributes {
            let column: usize = name.parse().unwrap();
            let theirs = |key: &str| numbers(&fixture[key])[column];
            assert!(
                raw.iter()
                    .zip(&scaled)
                    .all(|(raw, scaled)| (scale.function()(raw[column]) - scaled[column]).abs() < 1e-12)
            );
            for key in ["chi_square", "chi_square_p", "f_test", "f_test_p", "mutual_information", "logistic_rank"] {
                agree(serde_json::json!(scores)[key].as_f64().unwrap(), theirs(key), key);
            }
            // A forest is random, so only its order of the attributes that tell anything is settled.
            let is_telling = theirs("forest_rank") <= fixture["telling"].as_f64().unwrap();
            assert_eq!(scores.forest_rank <= fixture["telling"].as_u64().map(|it| it as usize), is_telling);
            assert!(kept || !is_telling);
        }
    }
}

#[test]
fn similarities_agree_with_the_distances_of_scipy() {
    for fixture in fixtures("distances") {
        let [a, b, means] = ["a", "b", "means"].map(|key| numbers(&fixture[key]));
        let (power, width) = (fixture["power"].as_f64().unwrap(), a.len() as f64);
        let greatest = [1.0, 2.0, 1.0, width.sqrt(), width, width.powf(power.recip())];
        let mut sum = 0.0;
        for (measure, greatest) in Measure::ALL.into_iter().zip(greatest) {
            let theirs = 1.0 - fixture[measure.name()].as_f64().unwrap() / greatest;
            agree(measure.similarity(&a, &b, &means, power), theirs, measure.name());
            assert_eq!(measure.similarity(&a, &a, &means, power), 1.0);
            sum += theirs;
        }
        agree(Measure::Mean.similarity(&a, &b, &means, power), sum / 6.0, "mean");
    }
}

const NAMES: [&str; 6] = ["cpu", "memory", "traffic", "log: bad frame", "noise", "more noise"];

fn state(cause: &str, dice: &mut Dice) -> [f64; 6] {
    let usual = match cause {
        "flood" => [80.0, 100.0, 50_000.0, 0.0, 5.0, 5.0],
        "silence" => [1.0, 100.0, 0.0, 0.0, 5.0, 5.0],
        "corrupt" => [6.0, 100.0, 120.0, 30.0, 5.0, 5.0],
        "leak" => [5.0, 900.0, 100.0, 0.0, 5.0, 5.0],
        _ => [5.0, 100.0, 100.0, 0.0, 5.0, 5.0],
    };
    usual.map(|value| value * (0.85 + dice.below(300) as f64 / 1000.0))
}

fn index(causes: &[&str], dice: &mut Dice) -> Index {
    let causes = [causes, &[NORMAL; 10]].concat();
    let values = causes.iter().flat_map(|cause| state(cause, dice)).collect();
    let incidents = Incidents::new(NAMES.map(String::from).to_vec(), values, causes.iter().copied());
    Index::new(Model::train(&incidents, &Training::default()).unwrap(), incidents)
}

fn named(values: [f64; 6]) -> BTreeMap<String, f64> {
    NAMES.map(String::from).into_iter().zip(values).collect()
}

#[test]
fn a_cause_that_was_seen_once_is_ranked_first_and_a_normal_state_is_unknown() {
    let causes = ["flood", "silence", "corrupt", "leak"];
    for seed in 0..10 {
        let mut dice = Dice(seed);
        let index = index(&causes, &mut dice);
        for (row, cause) in causes.into_iter().enumerate() {
            let ranking = index.rank(&named(state(cause, &mut dice)), 9);
            assert!(
                ranking.known && ranking.matches[0].row == row && ranking.matches.len() == 4,
                "{cause}: {ranking:?}"
            );
        }
        let ranking = index.rank(&named(state(NORMAL, &mut dice)), 1);
        assert!(!ranking.known && ranking.matches[0].score < index.model().threshold, "{ranking:?}");
    }
}

#[test]
fn a_match_names_its_attributes_and_gaps_are_left_out() {
    let mut dice = Dice(1);
    let index = index(&["flood", "leak", "corrupt"], &mut dice);
    let mut leak = named(state("leak", &mut dice));
    leak.remove("cpu");
    let ranking = index.rank(&leak, 1);
    assert!(
        ranking.known && ranking.gaps == ["cpu"] && ranking.matches[0].alike[0].attribute == "memory",
        "{ranking:?}"
    );
    leak.retain(|name, _| name == "noise");
    assert!(!index.rank(&leak, 1).known);
}

#[test]
fn a_log_line_that_no_incident_has_lowers_the_score() {
    let mut dice = Dice(1);
    let index = index(&["flood", "leak"], &mut dice);
    let mut leak = named(state("leak", &mut dice));
    let before = index.rank(&leak, 1).matches[0].score;
    leak.insert("log: out of sockets".into(), 3.0);
    let after = &index.rank(&leak, 1).matches[0];
    assert!(after.score < before && after.unlike[0].attribute == "log: out of sockets");
}
