use std::io::Read;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use vsm_engine::host::Host;

use crate::bound::{Folder, assert_only_quoted, assert_starts, examples};

/// Runs `script` as an effect with the result `result`.
async fn outcome(result: &str, script: &str, options: &str) -> String {
    let folder = Folder::declaring(&format!("effect act() {result};"));
    folder.write("host.sh", script);
    folder.bind(&format!("[host.act]\ncommand = ['sh', 'host.sh']\n{options}")).call("act", "{}").await
}

#[tokio::test]
async fn the_manuals_example_gets_its_arguments_and_environment() {
    let folder = Folder::documented();
    let script = r#"read -r input
        case $1$input in
            find*A9*) exit 4 ;;
            find*) printf '[%s,"%s"]' "$input" "$VSM_MACHINE $VSM_CALL ${VSM_IDEMPOTENCY_KEY-none} ${SHOP_REGION:+set}" ;;
            *A9*) echo ignored; echo "No such order." >&2; exit 1 ;;
            *) echo "$VSM_IDEMPOTENCY_KEY" ;;
        esac"#;
    folder.write("shop.sh", script);
    let shop = folder.bind(&examples("## `command`", "toml")[0]);
    let awkward = r#"{"id":"$(false)\n'é\""}"#;
    assert_eq!(
        shop.call("find_order", awkward).await,
        format!(r#"value [{awkward},"Shop find_order none set"]"#)
    );
    assert_eq!(shop.call("find_order", r#"{"id":"A9"}"#).await, "value null");
    assert_eq!(shop.call("send_refund", r#"{"id":"A9","sum":1}"#).await, "rejected: No such order.");
    assert_eq!(shop.call("send_refund", r#"{"id":"A1","sum":1}"#).await, r#"value "key-1""#);
}

#[tokio::test]
async fn output_is_read_by_the_declared_type() {
    for (result, printed, expected) in [
        ("-> Text", r"1042\n", r#""1042""#),
        ("-> Text", r"12.50\r\n", r#""12.50""#),
        ("-> Text", "true", r#""true""#),
        ("-> Text", r#""quoted"\n"#, r#""quoted""#),
        ("-> Text", r" two\nlines\n", r#"" two\nlines""#),
        ("-> Text", "", r#""""#),
        ("-> Option<Text>", r"\n", "null"),
        ("-> Option<Text>", "7", r#""7""#),
        ("-> Json", r"\357\273\277[0.10,9007199254740993]", "[0.10,9007199254740993]"),
        ("", r"done \377", "null"),
    ] {
        assert_eq!(outcome(result, &format!("printf '{printed}'"), "").await, format!("value {expected}"));
    }
    assert_eq!(outcome("-> Text", r"printf '\377'", "").await, "unknown: the answer is not UTF-8");
}

#[tokio::test]
async fn only_a_listed_status_or_prefix_is_a_rejection() {
    assert_eq!(outcome("", "echo no; exit 65", "").await, "rejected: no");
    assert_eq!(outcome("", "exit 65", "rejected = []").await, "unknown: `sh` exited with status 65");
    assert_eq!(outcome("", "echo oops >&2; exit 1", "").await, "unknown: `sh` exited with status 1: oops");
    assert_starts(
        outcome("", "kill -9 $$", "rejected = [9, 137]").await,
        "unknown: `sh` was ended by signal",
    );
    assert_eq!(outcome("", "echo 'Error: no'", "error_prefix = 'Error:'").await, "rejected: Error: no");
}

#[tokio::test]
async fn patterns_and_all_cover_errors_but_not_a_command_that_was_killed() {
    for (script, rejected, expected) in [
        ("echo 'No such order' >&2; exit 1", "[3, '^No such']", "rejected: No such order"),
        ("echo 'Paid. No such printer' >&2; exit 1", "[3, '^No such']", "unknown"),
        ("exit 3", "[3, '^No such']", "rejected"),
        ("echo 'No such luck' >&2", "['^No such']", "value null"),
        ("exit 1", "'all'", "rejected"),
        ("exit 137", "'all'", "unknown"),
    ] {
        assert_starts(outcome("", script, &format!("rejected = {rejected}")).await, expected);
    }
}

#[tokio::test]
async fn what_a_failed_program_printed_is_kept_apart() {
    let folder = Folder::declaring("effect act();");
    for ending in ["exit 1", "kill -9 $$"] {
        let shop =
            folder.bind(&format!("[host.act]\ncommand = ['sh', '-c', 'echo card 4242 >&2; {ending}']"));
        assert_only_quoted(shop.answer("act", "{}").await, "4242");
    }
}

#[tokio::test]
async fn a_program_gets_only_the_usual_variables_and_those_that_it_is_given() {
    // Cargo sets both of these for every test.
    let script = r#"echo "${CARGO_PKG_NAME-unset} ${CARGO_MANIFEST_DIR-unset} $GIVEN $HOME""#;
    let expected =
        format!(r#"value "unset unset vsm-bindings {}""#, std::env::var("HOME").unwrap_or_default());
    assert_eq!(outcome("-> Text", script, "env = { GIVEN = '${CARGO_PKG_NAME}' }").await, expected);
}

#[tokio::test]
async fn a_program_that_cannot_start_was_never_sent() {
    let folder = Folder::declaring("effect act();");
    folder.write("host", "#!/bin/sh\r\n");
    std::fs::set_permissions(folder.path("host"), PermissionsExt::from_mode(0o755)).unwrap();
    let outcome = folder.bind("[host.act]\ncommand = ['./host']").call("act", "{}").await;
    assert_starts(outcome, "not sent: cannot start `./host`");
}

#[tokio::test]
async fn a_time_out_kills_all_that_the_program_started() {
    let folder = Folder::declaring("effect act();");
    let pipe = folder.path("pipe");
    assert!(Command::new("mkfifo").arg(&pipe).status().unwrap().success());
    // The pipe closes only when the grandchild has ended, and says `late` if it ended by itself.
    let reader = std::thread::spawn(|| {
        let mut said = String::new();
        std::fs::File::open(pipe).unwrap().read_to_string(&mut said).unwrap();
        said
    });
    let shop =
        folder.bind("[host.act]\ncommand = ['sh', '-c', '(sleep 20; echo late) >pipe & wait']\ntimeout = 2");
    assert_eq!(shop.bindings.policy("Shop", "act").timeout.as_secs(), 2);
    assert_eq!(shop.call("act", "{}").await, "unknown: `sh` gave no answer within the `timeout` of 2s");
    assert_eq!(reader.join().unwrap(), "");
}

#[tokio::test]
async fn full_pipes_do_not_deadlock() {
    let folder = Folder::declaring("query echo(text: Json) -> Json; effect ignore(text: Json);");
    let shop = folder.bind(
        "[host.echo]\ncommand = ['sh', '-c', 'head -c 900000 /dev/zero >&2; cat']\n\
         [host.ignore]\ncommand = ['head', '-c', '900000', '/dev/zero']\nmax_answer_bytes = 10",
    );
    let arguments = format!(r#"{{"text":"{}"}}"#, "x".repeat(900_000));
    assert!(shop.call("echo", &arguments).await == format!("value {arguments}"));
    assert_eq!(shop.call("ignore", &arguments).await, "value null");
}

#[tokio::test]
async fn endless_output_is_cut_off() {
    let expected = "unknown: the answer is longer than the `max_answer_bytes` of 4194304";
    assert_eq!(outcome("-> Text", "yes", "").await, expected);
}

#[tokio::test]
async fn what_is_left_in_the_background_does_not_hold_up_the_answer() {
    let script = "(while echo >&2; do sleep 1; done) & echo started";
    assert_eq!(outcome("-> Text", script, "").await, r#"value "started""#);
}
