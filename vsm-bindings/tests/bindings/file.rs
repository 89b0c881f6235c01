use crate::bound::{Folder, assert_only_quoted, assert_starts, examples};

#[tokio::test]
async fn the_manuals_example_reads_objects_and_arrays() {
    let folder = Folder::declaring("struct Order { id: Text } query find_order(id: Text) -> Option<Order>;");
    for contents in examples("## `file`", "json") {
        folder.write("shop.json", contents);
        let shop = folder.bind(&examples("## `file`", "toml")[0]);
        assert_eq!(shop.call("find_order", r#"{"id":"A1"}"#).await, r#"value {"id":"A1","paid":80.00}"#);
        assert_eq!(shop.call("find_order", r#"{"id":"A9"}"#).await, "value null");
    }
}

#[tokio::test]
async fn the_arguments_are_the_keys() {
    let folder = Folder::declaring(
        "query seat(row: Int, side: Text) -> Json; query seats(row: Int) -> List<Json, 9>;
         query one(row: Int) -> Json; query stray(aisle: Int) -> Option<Int>;",
    );
    folder.write("seats.json", r#"[{"row":1,"side":"a"},{"row":"1","side":"b"},{"row":2,"side":"a"}]"#);
    let shop = folder.bind("[host.'*']\nfile = 'seats.json'");
    assert_eq!(shop.call("seat", r#"{"row":1,"side":"b"}"#).await, r#"value {"row":"1","side":"b"}"#);
    assert_starts(shop.call("seat", r#"{"row":2,"side":"b"}"#).await, "rejected: `seats.json` has no entry");
    assert_eq!(shop.call("seats", r#"{"row":2}"#).await, r#"value [{"row":2,"side":"a"}]"#);
    assert_eq!(shop.call("seats", r#"{"row":3}"#).await, "value []");
    assert_starts(shop.call("one", r#"{"row":1}"#).await, "not sent: `seats.json` has several entries");
    assert_starts(
        shop.call("stray", r#"{"aisle":1}"#).await,
        "not sent: `seats.json` has a row without `aisle`",
    );
}

#[tokio::test]
async fn a_change_is_seen_at_once_in_any_usual_encoding() {
    let folder = Folder::declaring("query price(item: Text) -> Int;");
    folder.write("prices.json", r#"{"thé":1}"#);
    let shop = folder.bind("\u{feff}[host.price]\r\n\tfile = 'prices.json'\r\n");
    let price = async |contents: &[u8]| {
        folder.write("prices.json", contents);
        shop.call("price", r#"{"item":"thé"}"#).await
    };
    assert_eq!(price(r#"{"thé":2}"#.as_bytes()).await, "value 2");
    assert_eq!(price("\u{feff}{\r\n\"thé\":3}".as_bytes()).await, "value 3");
    let utf16: Vec<_> = "\u{feff}{\"thé\":4}".encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_eq!(price(&utf16).await, "value 4");
    assert_starts(
        price(b"{\n\"th\xe9\":5}").await,
        "not sent: cannot read `prices.json`: line 2 is not UTF-8",
    );
}

#[tokio::test]
async fn a_file_of_another_shape_is_never_an_empty_answer() {
    let folder = Folder::declaring(
        "struct Ban { why: Text } query ban(id: Text) -> Option<Ban>; query bans(id: Text) -> List<Ban, 9>;",
    );
    folder.write("bans.json", "{}");
    let shop = folder.bind("[host.'*']\nfile = 'bans.json'\nkeys = ['banned', '{id}']\nabsent_prefix = '`'");
    for (contents, problem) in [
        (r#"{"Banned": []}"#, "has no member `banned`"),
        ("{}", "has no member `banned`"),
        ("null", "has no object in which to look for `banned`"),
        ("[]", "has no object in which to look for `banned`"),
        (r#"{"banned": null}"#, "has no object or array in which to look for `{id}`"),
        (r#"{"banned": ["7"]}"#, "has a row without `id`"),
        (r#"{"banned": [{"id": "8"}, {"ID": "7"}]}"#, "has a row without `id`"),
        (r#"{"banned": [{"id": ["7"]}]}"#, "has a row whose `id` is of another type"),
        (r#"{"banned": {"error": "timed out", "rows": null}}"#, "has no entry of the declared type"),
        (r#"{"banned": {"meta": {"why": "export"}, "rows": {"7": {}}}}"#, "has `{id}` one level deeper"),
        (r#"{"banned": {"page": {"rows": [{"id": "7"}]}}}"#, "has no entry of the declared type"),
    ] {
        folder.write("bans.json", contents);
        for query in ["ban", "bans"] {
            assert_starts(
                shop.call(query, r#"{"id":"7"}"#).await,
                &format!("not sent: `bans.json` {problem}"),
            );
        }
    }
    for banned in ["[]", "{}", r#"[{"id": 8}, {"id": null}]"#, r#"{"note": 1, "8": {"why": "fraud"}}"#] {
        folder.write("bans.json", format!(r#"{{"banned": {banned}}}"#));
        assert_eq!(shop.call("ban", r#"{"id":"7"}"#).await, "value null");
    }
    folder.write("bans.json", r#"{"banned": {"mallory": 1, "mallory": 2}}"#);
    assert_only_quoted(shop.answer("ban", r#"{"id":"7"}"#).await, "mallory");
}

#[tokio::test]
async fn a_literal_key_after_an_argument_must_be_there_too() {
    let folder = Folder::declaring("query closed(shop: Text, day: Text) -> Option<Bool>;");
    folder.write("shops.json", r#"{"a": {"days": {"mon": {"closed": true}, "tue": {}}}, "b": {}}"#);
    let shop =
        folder.bind("[host.closed]\nfile = 'shops.json'\nkeys = ['{shop}', 'days', '{day}', 'closed']");
    for (name, day, expected) in [
        ("a", "mon", "value true"),
        ("a", "sun", "value null"),
        ("c", "mon", "value null"),
        ("a", "tue", "not sent: `shops.json` has no member `closed`"),
        ("b", "mon", "not sent: `shops.json` has no member `days`"),
    ] {
        assert_eq!(shop.call("closed", &format!(r#"{{"shop":"{name}","day":"{day}"}}"#)).await, expected);
    }
}
