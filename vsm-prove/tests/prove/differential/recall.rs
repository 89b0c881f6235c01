//! Kept lemmas are only guesses, so those of any machine may be offered to any other.

use std::sync::Arc;

use test_random::{Profile, compile, generate, seeds};
use vsm_prove::{Options, Report, Verdict, prove};

fn verdicts(report: &Report<'_>) -> Vec<Verdict> {
    report.properties.iter().map(|each| each.finding.verdict()).collect()
}

#[test]
fn stale_and_negated_lemmas_change_no_verdict() {
    let mut options = Options::with_work(1_000_000);
    (options.enumerates, options.warns) = (false, false);
    let (mut earlier, mut recalls) = (None, 0);
    for seed in seeds(60) {
        let machine = compile(&generate(seed, Profile::Finite));
        let cold = prove(&machine, &options).unwrap();
        let Some(own) = cold.lemmas_to_keep() else { continue };
        let negated = vsm_core::Json::parse(&own.to_string().replace(" !", " ")).unwrap();
        for kept in [own.clone(), negated].into_iter().chain(earlier.replace(own)) {
            let mut options = options.clone();
            options.recalled = Some(Arc::new(kept));
            assert_eq!(verdicts(&prove(&machine, &options).unwrap()), verdicts(&cold), "machine {seed}");
            recalls += 1;
        }
    }
    assert!(recalls >= 20, "{recalls}");
}
