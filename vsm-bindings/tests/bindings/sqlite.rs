use rusqlite::Connection;

use crate::bound::{Folder, assert_starts};
use crate::sql_suite;

#[tokio::test]
async fn the_suite_passes() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("shop.db");
    Connection::open(&path).unwrap().execute_batch(sql_suite::SCHEMA).unwrap();
    let endless = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT max(i) FROM n";
    sql_suite::run(&format!("sqlite:{}", path.display()), endless).await;
}

#[tokio::test]
async fn a_long_decimal_keeps_its_digits_and_a_locked_database_is_not_written() {
    let folder = Folder::declaring("effect keep(n: Json) -> Text;");
    let other_writer = Connection::open(folder.path("shop.db")).unwrap();
    other_writer.execute_batch("CREATE TABLE kept (n TEXT); BEGIN IMMEDIATE").unwrap();
    let stanza = "[host.keep]\ndatabase = 'sqlite:shop.db'\nsql = 'INSERT INTO kept VALUES (:n) RETURNING n'";
    let arguments = r#"{"n":12345678901234567890.12}"#;
    assert_starts(
        folder.bind(&format!("{stanza}\ntimeout = 0.1")).call("keep", arguments).await,
        "not sent: ",
    );
    drop(other_writer);
    assert_eq!(folder.bind(stanza).call("keep", arguments).await, r#"value "12345678901234567890.12""#);
}

#[tokio::test]
async fn a_trigger_or_a_deferred_constraint_rejects_and_leaves_nothing() {
    let folder = Folder::declaring("effect note(fate: Text);");
    let database = Connection::open(folder.path("shop.db")).unwrap();
    let schema = "
        CREATE TABLE fates (name TEXT PRIMARY KEY);
        CREATE TABLE notes (fate TEXT REFERENCES fates DEFERRABLE INITIALLY DEFERRED);
        CREATE TRIGGER decide AFTER INSERT ON notes BEGIN SELECT CASE NEW.fate
            WHEN 'abort' THEN RAISE(ABORT, 'no') WHEN 'fail' THEN RAISE(FAIL, 'no')
            WHEN 'rollback' THEN RAISE(ROLLBACK, 'no') END; END";
    database.execute_batch(schema).unwrap();
    let shop =
        folder.bind("[host.note]\ndatabase = 'sqlite:shop.db'\nsql = 'INSERT INTO notes VALUES (:fate)'");
    for fate in ["abort", "fail", "rollback"] {
        assert_eq!(shop.call("note", &format!(r#"{{"fate":"{fate}"}}"#)).await, "rejected: no");
    }
    assert_starts(shop.call("note", r#"{"fate":"unlisted"}"#).await, "rejected: FOREIGN KEY");
    assert_eq!(database.query_row("SELECT count(*) FROM notes", [], |row| row.get(0)), Ok(0));
}
