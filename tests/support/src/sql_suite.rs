//! What the `sql` binding does alike on every database.

use crate::bound::{Folder, assert_only_quoted, assert_starts, examples};

pub const SCHEMA: &str = "
    CREATE TABLE orders (id TEXT PRIMARY KEY, paid NUMERIC, refunded NUMERIC CHECK (refunded <= paid), rush BOOLEAN);
    CREATE TABLE refunds (id TEXT, amount NUMERIC, receipt TEXT UNIQUE);
    INSERT INTO orders VALUES ('A1', 80.25, 0, true), ('A2', 19.99, 0, false);";

/// `database` must hold [`SCHEMA`]; `endless` is a statement that outlasts any time-out.
pub async fn run(database: &str, endless: &str) {
    the_manuals_example_refunds_atomically(database).await;
    rows_take_the_declared_shape(database, endless).await;
}

async fn the_manuals_example_refunds_atomically(database: &str) {
    let folder = Folder::documented();
    let shop = folder.bind(&examples("## `sql`", "toml")[0].replace("sqlite:shop.db", database));
    assert_eq!(shop.call("find_order", r#"{"id":"A1"}"#).await, r#"value {"id":"A1","paid":80.25}"#);
    assert_eq!(shop.call("find_order", r#"{"id":"x' OR ''='"}"#).await, "value null");
    assert_eq!(shop.call("send_refund", r#"{"id":"A9","sum":1}"#).await, "rejected: no row matched");
    assert_starts(shop.call("send_refund", r#"{"id":"A1","sum":80.26}"#).await, "rejected: ");
    assert_eq!(shop.call("send_refund", r#"{"id":"A1","sum":12.5}"#).await, r#"value "key-1""#);
    // The key is taken now, so the second statement fails, and the first must be undone.
    assert_starts(shop.call("send_refund", r#"{"id":"A1","sum":12.5}"#).await, "rejected: ");
}

async fn rows_take_the_declared_shape(database: &str, endless: &str) {
    let calls = [
        ("query refunded() -> 0.00..=99.00", "SELECT refunded FROM orders WHERE id = 'A1'", "value 12.5"),
        ("query ids() -> List<Text, 9>", "SELECT id FROM orders ORDER BY id DESC", r#"value ["A2","A1"]"#),
        (
            "query rushed() -> List<Row, 9>",
            "SELECT rush FROM orders WHERE rush = :row.rush",
            r#"value [{"rush":true}]"#,
        ),
        (
            "query above() -> Text",
            "SELECT count(*) FROM orders WHERE paid - refunded > :least",
            r#"value "1""#,
        ),
        ("query any_rows() -> Json", "SELECT 1 AS a, NULL AS b", r#"value [{"a":1,"b":null}]"#),
        ("query too_many() -> Option<Text>", "SELECT id FROM orders", "not sent: several rows matched"),
        ("query too_few() -> Text", "SELECT id FROM orders WHERE false", "rejected: no row matched"),
        (
            "query writes() -> List<Text, 9>",
            "DELETE FROM orders RETURNING id",
            "not sent: the database failed",
        ),
        ("query endless() -> Int", endless, "not sent: the database"),
        ("effect silent() -> Text", "DELETE FROM orders", "not sent: the last statement gives no rows"),
        ("effect ambiguous() -> Text", "DELETE FROM orders RETURNING id", "not sent: several rows matched"),
        (
            "effect misfit() -> 0.00..=9.00",
            "DELETE FROM orders WHERE id = 'A1' RETURNING paid",
            "not sent: the answer does not fit its type, so the transaction was rolled back",
        ),
        ("effect misspelt()", "DELETE FROM odrers", "not sent: the database failed"),
        ("effect idle()", "DELETE FROM orders WHERE false", "value null"),
        ("query remaining() -> Int", "SELECT count(*) FROM orders", "value 2"),
    ];
    let name = |declaration: &'static str| declaration.split([' ', '(']).nth(1).unwrap();
    let declarations =
        calls.map(|(declaration, ..)| declaration.replace("()", "(row: Row, least: 0.00..=99.00)") + ";\n");
    let folder = Folder::declaring(&format!("struct Row {{ rush: Bool }}\n{}", declarations.concat()));
    let stanzas = calls.map(|(declaration, sql, _)| {
        let timeout = if sql == endless { "200ms" } else { "30s" };
        format!(
            "[host.{}]\ndatabase = {database:?}\nsql = {sql:?}\ntimeout = {timeout:?}\n",
            name(declaration)
        )
    });
    let shop = folder.bind(&stanzas.concat());
    for (declaration, _, expected) in calls {
        assert_starts(shop.call(name(declaration), r#"{"row":{"rush":true},"least":20.5}"#).await, expected);
    }
    assert_only_quoted(shop.answer("misfit", "{}").await, "80.25");
    assert_only_quoted(shop.answer("misspelt", "{}").await, "odrers");
}
