//! The `[http]` and `[auth]` tables, as written.

use super::environment::Text;
use super::table::{Table, integer, list, named_texts, text};

const MAX_BODY_BYTES: u32 = 256 << 20;

#[derive(Debug, Default)]
pub struct HttpStanza {
    pub url: Option<Text>,
    pub allowed_hosts: Vec<Text>,
    pub allowed_origins: Vec<Text>,
    pub max_body_bytes: Option<u32>,
    pub requests_per_minute: Option<u32>,
    pub max_open_instances: Option<u32>,
}

#[derive(Debug)]
pub struct AuthStanza {
    pub tokens: Vec<TokenStanza>,
    pub jwt: Option<JwtStanza>,
}

#[derive(Debug)]
pub struct TokenStanza {
    pub token: Text,
    pub caller: Text,
    pub roles: Vec<Text>,
}

#[derive(Debug)]
pub struct JwtStanza {
    pub issuer: Text,
    pub keys: Text,
    pub audience: Option<Text>,
    pub caller_claim: Option<Text>,
    pub roles_claim: Option<Text>,
    /// Each value of the claim, with the role that it gives.
    pub roles: Option<Vec<(Text, Text)>>,
}

impl HttpStanza {
    pub(super) fn read(mut table: Table) -> Self {
        let stanza = Self {
            url: table.get("url", text),
            allowed_hosts: table.get("allowed_hosts", |hosts| list(hosts, text)).unwrap_or_default(),
            allowed_origins: table.get("allowed_origins", |origins| list(origins, text)).unwrap_or_default(),
            max_body_bytes: table.get("max_body_bytes", |value| integer(value, 1024..=MAX_BODY_BYTES)),
            requests_per_minute: table.get("requests_per_minute", |value| integer(value, 1..=1_000_000_000)),
            max_open_instances: table.get("max_open_instances", |value| integer(value, 1..=1_000_000_000)),
        };
        table.finish();
        stanza
    }
}

impl AuthStanza {
    pub(super) fn read(mut table: Table) -> Self {
        let (tokens, jwt) = (table.array_of_tables("tokens"), table.table("jwt"));
        if tokens.is_empty() && jwt.is_none() && table.mistakes.is_empty() {
            let help = "add `[auth.jwt]`, or a token:\n[[auth.tokens]]\ntoken = \"${ANN_TOKEN}\"\ncaller = \"ann\"\nroles = [\"agent\"]";
            table.mistakes.add(table.name.mistake("`[auth]` lets nobody in").help(help));
        }
        table.finish();
        Self {
            tokens: tokens.into_iter().filter_map(TokenStanza::read).collect(),
            jwt: jwt.and_then(JwtStanza::read),
        }
    }
}

impl TokenStanza {
    fn read(mut table: Table) -> Option<Self> {
        let token = table.require("token", "\"${ANN_TOKEN}\"", text);
        let caller = table.require("caller", "\"ann\"", text);
        let roles = table.require("roles", "[\"agent\"]", |roles| list(roles, text));
        table.finish();
        Some(Self { token: token?, caller: caller?, roles: roles? })
    }
}

impl JwtStanza {
    fn read(mut table: Table) -> Option<Self> {
        let issuer = table.require("issuer", "\"https://id.example.com\"", text);
        let keys = table.require("keys", "\"https://id.example.com/jwks.json\"", text);
        let audience = table.get("audience", text);
        let (caller_claim, roles_claim) = (table.get("caller_claim", text), table.get("roles_claim", text));
        let roles = table.get("roles", named_texts);
        if let (Some(claim), None) = (&roles_claim, &roles) {
            let help = "say which of its values give which role: `roles = { \"vsm:agent\" = \"agent\" }`";
            table.mistakes.add(claim.mistake("`roles_claim` has no `roles` to go with it").help(help));
        }
        table.finish();
        Some(Self { issuer: issuer?, keys: keys?, audience, caller_claim, roles_claim, roles })
    }
}
