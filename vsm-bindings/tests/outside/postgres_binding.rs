use crate::bound::{Folder, assert_starts};
use crate::sql_suite;
use test_support::postgres::PostgresServer;

#[tokio::test]
async fn the_suite_passes() {
    let server = PostgresServer::start();
    server.sql(sql_suite::SCHEMA);
    sql_suite::run(&server.url(), "SELECT 1 FROM pg_sleep(600)").await;
}

#[tokio::test]
async fn decimals_are_exact_and_only_a_lost_commit_is_unknown() {
    let server = PostgresServer::start();
    server.sql(
        "CREATE TABLE notes (fate TEXT);
         CREATE FUNCTION decide() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
             IF NEW.fate = 'refuse' THEN RAISE 'not today'; END IF;
             IF NEW.fate = 'vanish' THEN PERFORM pg_terminate_backend(pg_backend_pid()), pg_sleep(5); END IF;
             RETURN NULL;
         END $$;
         CREATE CONSTRAINT TRIGGER at_commit AFTER INSERT ON notes INITIALLY DEFERRED
             FOR EACH ROW EXECUTE FUNCTION decide()",
    );
    // The server commits lazily unless told otherwise, and is about to crash.
    server.sql("CHECKPOINT");
    let folder = Folder::declaring("query add(n: Json, at: Time, j: Json) -> Json; effect note(fate: Text);");
    let shop = folder.bind(&format!(
        r#"[host.add]
           database = "{0}"
           sql = "SELECT :n + 0.01 AS n, extract(epoch FROM :at::timestamptz)::int AS at, :j::jsonb AS j"
           [host.note]
           database = "{0}"
           sql = "INSERT INTO notes VALUES (:fate)""#,
        server.url()
    ));
    let arguments = r#"{"n":12345678901234567890.12,"at":"1970-01-01T00:01:00Z","j":"text"}"#;
    let sum = r#"value [{"n":12345678901234567890.13,"at":60,"j":"text"}]"#;
    assert_eq!(shop.call("add", arguments).await, sum);
    assert_eq!(shop.call("note", r#"{"fate":"refuse"}"#).await, "rejected: not today");
    assert_starts(shop.call("note", r#"{"fate":"vanish"}"#).await, "unknown: the commit was lost");
    server.crash();
    assert_starts(shop.call("note", r#"{"fate":"down"}"#).await, "not sent: ");
    server.resume();
    assert_eq!(shop.call("note", r#"{"fate":"kept"}"#).await, "value null");
    assert_eq!(server.sql("SELECT fate FROM notes"), "kept");
}

#[tokio::test]
async fn whatever_a_trigger_raises_is_a_rejection_at_once_or_at_commit() {
    let server = PostgresServer::start();
    server.sql(
        "CREATE TABLE early (fate TEXT);
         CREATE TABLE late (fate TEXT UNIQUE INITIALLY DEFERRED);
         CREATE FUNCTION decide() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
             CASE NEW.fate
                 WHEN 'fine' THEN RETURN NULL;
                 WHEN 'assert' THEN ASSERT false, 'no';
                 WHEN 'divide' THEN PERFORM 1 / 0;
                 WHEN 'broken' THEN PERFORM FROM missing;
                 ELSE RAISE 'no' USING ERRCODE = NEW.fate;
             END CASE;
         END $$;
         CREATE TRIGGER at_once AFTER INSERT ON early FOR EACH ROW EXECUTE FUNCTION decide();
         CREATE CONSTRAINT TRIGGER at_commit AFTER INSERT ON late INITIALLY DEFERRED
             FOR EACH ROW EXECUTE FUNCTION decide()",
    );
    let folder = Folder::declaring("effect early(fate: Text); effect late(fate: Text);");
    let stanza = |table| {
        format!("[host.{table}]\ndatabase = '{}'\nsql = 'INSERT INTO {table} VALUES (:fate)'\n", server.url())
    };
    let shop = folder.bind(&["early", "late"].map(stanza).concat());
    let insert = async |table, fate| shop.call(table, &format!(r#"{{"fate":"{fate}"}}"#)).await;
    for table in ["early", "late"] {
        for fate in ["assert", "P0001", "22023", "42501", "40001", "08006", "57014", "XX000", "U1234"] {
            assert_eq!(insert(table, fate).await, "rejected: no", "{table} {fate}");
        }
        assert_eq!(insert(table, "divide").await, "rejected: division by zero");
        assert_starts(insert(table, "broken").await, "not sent: the database failed");
        assert_eq!(insert(table, "fine").await, "value null");
    }
    assert_starts(insert("late", "fine").await, "rejected: duplicate key");
    assert_eq!(server.sql("TABLE early UNION ALL TABLE late"), "fine\nfine");
}
