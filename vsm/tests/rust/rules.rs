//! Offers and rules in generated code.

use std::cell::Cell;

use vsm::QueryError;

vsm::machine!("tests/fixtures/reader.vsm");

#[derive(Default)]
struct Shelves {
    agrees: bool,
    asked: Cell<usize>,
}

impl reader::Host for Shelves {
    fn shelf_get(&self, id: i64) -> Result<reader::ShelfBook, QueryError> {
        self.asked.set(self.asked.get() + 1);
        Err(QueryError::new(format!("{id} is lent")))
    }

    fn confirm(&self, _texts: &[String]) -> bool {
        self.agrees
    }
}

#[test]
fn an_offered_query_waits_for_the_person_and_its_error_counts_as_a_read() {
    let (mut host, open) = (Shelves::default(), reader::start().unwrap());
    let refused = open.shelf_get(&host, 1).unwrap_err();
    assert_eq!((refused.refusal.kind(), host.asked.get()), (vsm::RefusalKind::Declined, 0));
    host.agrees = true;
    let (open, reply) = refused.token.shelf_get(&host, 1).unwrap();
    assert!(reply.is_none() && host.asked.get() == 1);
    assert_eq!(open.shelf_get(&host, 2).unwrap_err().refusal.rule(), Some("once"));
}
