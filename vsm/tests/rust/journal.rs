/// What the instance `i_1` did, with the answers that its host gave.
#[test]
fn journal_of_i_1() -> Result<(), vsm::Error> {
    let machine = vsm::Machine::load("../machines/refund.vsm")?;
    let mut script = machine.script();
    script.check(
        r##"{"call":"start","args":{"order_id":"A\"#1"},"role":"agent","caller":"local","now":"2026-01-31T09:00:00Z","host":[{"name":"find_order","args":{"id":"A\"#1"},"ok":{"id":"A\"#1","paid":80.00}}]}"##,
        r##"{"outcome":"ok","reply":null,"state":"Open","data":{"order":"A\"#1","paid":80.00,"refunded":0.00},"established":{}}"##,
    )?;
    script.check(
        r#"{"call":"request","args":{"amount":90.00,"reason":"Damaged"},"role":"agent","caller":"local","now":"2026-01-31T09:00:00Z"}"#,
        r##"{"outcome":"refused","code":"guard","state":"Open","data":{"order":"A\"#1","paid":80.00,"refunded":0.00},"established":{}}"##,
    )?;
    script.check(
        r#"{"call":"request","args":{"amount":70.00,"reason":"Damaged"},"role":"agent","caller":"local","now":"2026-01-31T09:00:00Z"}"#,
        r##"{"outcome":"ok","reply":null,"state":"Requested","data":{"order":"A\"#1","paid":80.00,"refunded":0.00,"amount":70.00,"reason":"Damaged"},"established":{}}"##,
    )?;
    script.check(
        r#"{"call":"approve","role":"manager","caller":"ann","now":"2026-01-31T09:00:00Z"}"#,
        r##"{"outcome":"ok","reply":null,"state":"Approved","data":{"order":"A\"#1","paid":80.00,"refunded":0.00,"amount":70.00},"established":{"Approval":{"amount":70.00}}}"##,
    )?;
    script.check(
        r##"{"call":"pay","role":"agent","caller":"ann","now":"2026-01-31T09:00:00Z","host":[{"name":"send_refund","args":{"id":"A\"#1","sum":70.00},"ok":"R-1"}]}"##,
        r##"{"outcome":"ok","reply":"R-1","state":"Open","data":{"order":"A\"#1","paid":80.00,"refunded":70.00},"established":{}}"##,
    )?;
    Ok(())
}
