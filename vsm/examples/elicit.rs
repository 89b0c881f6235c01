//! An rmcp tool that asks the person for a struct, on stdio. Run it with `cargo run --example elicit`.

use rmcp::handler::server::tool::ToolRouter;
use rmcp::model::CallToolResponse;
use rmcp::{ErrorData, ServerHandler, ServiceExt, tool, tool_handler, tool_router};
use vsm::Elicit;
use vsm::embed::{ChoiceSet, Conversation, Toolbox};

/// A table for an evening.
#[derive(Elicit)]
#[prompt("Who is coming?")]
#[elicit(where = "children < guests")]
struct Booking {
    contact: Contact,
    #[prompt("How many of you?")]
    #[elicit(range = 1..=16)]
    guests: u8,
    #[elicit(range = 0..=15, default = 0)]
    children: u8,
    /// Only the restaurant sets this.
    #[elicit(skip)]
    is_on_the_house: bool,
}

#[derive(Elicit)]
struct Contact {
    #[elicit(length = 1..=80)]
    name: String,
    #[elicit(format = "email")]
    email: String,
}

const TABLES: [(&str, u8); 3] = [("Window", 2), ("Garden", 6), ("Hall", 16)];

#[derive(Clone)]
struct Restaurant {
    tools: ToolRouter<Self>,
}

#[tool_router]
impl Restaurant {
    /// Books a table, asking the person for the details.
    #[tool]
    async fn book(&self, conversation: Conversation) -> Result<CallToolResponse, ErrorData> {
        conversation
            .run(async move |mut ask| {
                let Booking { contact, guests, children, is_on_the_house } = ask.elicit().await?;
                let large_enough = TABLES.iter().filter(|(_, seats)| *seats >= guests).map(|(name, _)| *name);
                let table = ask.choose(ChoiceSet::new("Which table?", large_enough)).await?;
                ask.confirm(&format!("Book the {table} table for {guests}?")).await?;

                // The body runs again for each answer of a modern client, so it acts only after the last.
                let (Contact { name, email }, bill) =
                    (contact, if is_on_the_house { "free" } else { "billed" });
                Ok(format!("{table}: {name} <{email}>, {guests} guests with {children} children, {bill}"))
            })
            .await
    }
}

#[tool_handler(router = self.tools)]
impl ServerHandler for Restaurant {}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    // This adds the tools `elicit_booking` and `vsm_describe`.
    let toolbox = Toolbox::builder().expose::<Booking>().open("memory").await?;
    let restaurant = Restaurant { tools: toolbox.beside(Restaurant::tool_router())? };
    restaurant.serve(rmcp::transport::stdio()).await?.waiting().await?;
    Ok(())
}
