use crate::bound::{Folder, assert_starts, examples};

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
    assert_starts(shop.call("one", r#"{"row":1}"#).await, "rejected: `seats.json` has 2 entries");
    assert_starts(
        shop.call("stray", r#"{"aisle":1}"#).await,
        "rejected: `seats.json` has an array in which no row",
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
        "rejected: cannot read `prices.json`: line 2 is not UTF-8",
    );
}
