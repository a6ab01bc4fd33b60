use super::*;

fn inputs(text: &str) -> Inputs {
    Inputs { template: text[..1].into(), config: text[1..].into(), ..Inputs::default() }
}

/// What is seen each second, where `--` is nothing to ship. Gives the first second that it is due.
fn due_at(observed: &[&str]) -> Option<usize> {
    let mut settling = Settling::default();
    observed.iter().enumerate().position(|(second, text)| {
        let changed = (*text != "--").then(|| inputs(text));
        settling.is_due(
            changed.as_ref(),
            SignedDuration::from_secs(2),
            &Clock::at(Timestamp::constant(second as i64, 0)),
        )
    })
}

#[test]
fn a_change_is_due_once_it_has_been_quiet_or_has_waited_ten_times_as_long() {
    assert_eq!(due_at(&["a1", "a1", "a1"]), Some(2));
    assert_eq!(due_at(&["a1", "b1", "b2", "b2", "b2"]), Some(4));
    assert_eq!(due_at(&["a1", "a1", "--", "--", "a1", "a1"]), None);
    assert_eq!(due_at(&["a1", "a2"].repeat(20)), Some(20));
}

#[test]
fn distrust_outlasts_a_change_of_config_but_not_of_the_template() {
    let last = Stamp {
        chart_version: None,
        live_by_use: [].into(),
        subject: "shop/shop".into(),
        revision: 3,
        inputs: inputs("a1"),
        distrusted: true,
        completed: false,
        proven: false,
        owner: String::new(),
    };
    let next = |text| Stamp::next(Some(&last), "shop/shop", "", inputs(text), 4);
    assert_eq!((next("a2").distrusted, next("b1").distrusted), (true, false));
}
