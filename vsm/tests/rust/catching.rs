//! A query's `catch` in generated code.

use std::cell::Cell;

use vsm::QueryError;

vsm::machine!("tests/fixtures/pantry.vsm");

/// The first shelf has an answer, the second an error, and the third an answer outside the type.
#[derive(Default)]
struct Shelves {
    asked: Cell<usize>,
}

impl pantry::Host for Shelves {
    fn stock(&self, shelf: i64) -> Result<i64, QueryError> {
        self.asked.set(self.asked.get() + 1);
        match shelf {
            1 => Ok(4),
            2 => Err(QueryError::new("locked")),
            _ => Ok(10),
        }
    }
}

#[test]
fn an_error_and_an_answer_outside_the_type_are_caught_and_the_host_is_asked_once() {
    let (host, mut open) = (Shelves::default(), pantry::start().unwrap());
    for (shelf, expected, misses, words) in
        [(1, Some(4), 0, ""), (2, None, 1, "locked"), (3, None, 2, "0..=9")]
    {
        let reply;
        (open, reply) = open.count(&host, shelf).unwrap();
        assert_eq!((reply, open.variables().misses().to_string()), (expected, misses.to_string()));
        assert!(open.variables().last_error().contains(words), "{}", open.variables().last_error());
    }
    assert_eq!(host.asked.get(), 3);
    let refused = open.recount(&host, 2, 2).unwrap_err();
    assert_eq!(refused.refusal.kind(), vsm::RefusalKind::HostError);
}
