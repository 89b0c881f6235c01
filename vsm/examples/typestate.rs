//! A refund as Rust types: the compiler keeps the calls in order. Run it with `cargo run --example typestate`.

use std::cell::Cell;
use std::sync::Arc;

use refund::{AfterRequest, Approval, Order, OrderId, Permit, Reason, SendRefund};
use vsm::{Caller, EffectError, Established, QueryError, StepError};

vsm::machine!("../machines/refund.vsm");

struct Shop {
    loses_answers: Cell<bool>,
}

impl refund::Host for Shop {
    fn find_order(&self, id: OrderId) -> Result<Option<Order>, QueryError> {
        let paid = "80.00".parse()?;
        Ok((id.get() == "A1").then(|| Order::new(id, paid)))
    }

    /// Only a step that has met the effect's contract has a permit to pass.
    fn send_refund(&self, permit: Permit<'_, SendRefund>) -> Result<Arc<str>, EffectError> {
        println!("the shop sends {} for {}", permit.sum(), permit.id());
        if self.loses_answers.get() {
            return Err(EffectError::Unknown("the line went dead".to_owned()));
        }
        Ok("R-1".into())
    }

    fn confirm(&self, texts: &[String]) -> bool {
        println!("the customer agrees: {}", texts.join(" "));
        true
    }
}

/// Nobody can call this before a manager has approved, or after the approval is spent.
fn file_for_audit(approval: Established<Approval<'_>>) {
    println!("audit: {} approved for {}", approval.amount(), approval.variables().order());
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let shop = Shop { loses_answers: Cell::new(false) };
    let open = refund::start(&shop, "A1".parse()?)?;

    // A refusal hands the token back.
    let Err(refused) = open.request(&shop, "90".parse()?, Reason::Damaged) else {
        return Err("more than was paid went through".into());
    };
    println!("refused: {refused}");

    // A real program takes its callers from its sign-in.
    let manager = Caller::new("duty manager", ["manager"]);

    // A transition with two targets gives an enum of their tokens.
    let approved = match refused.token.request(&shop, "70".parse()?, Reason::Damaged)? {
        AfterRequest::Approved(approved) => approved,
        AfterRequest::Requested(requested) => requested.approve(&manager.in_role()?)?,
    };
    if let Some(approval) = approved.variables().approval() {
        file_for_audit(approval);
    }

    // An effect in doubt keeps the token, so `pay` cannot be called a second time.
    shop.loses_answers.set(true);
    let (open, receipt) = match approved.pay(&shop) {
        Err(StepError::InDoubt(doubt)) => {
            println!("in doubt: {}", doubt.cause());
            doubt.resolve(Ok("R-1, from the bank's statement".into()))?
        }
        settled => settled?,
    };
    println!("receipt {receipt}");

    let closed = open.close()?;
    println!("closed with {} refunded", closed.variables().refunded());
    Ok(())
}
