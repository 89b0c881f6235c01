//! Resources, prompts and completions. Each request is a step on the query that stands for it, so rules govern it.

use rmcp::model::InputRequiredResult;
use rmcp::service::{RequestContext, SubscriptionSink};
use rmcp::{ErrorData, RoleServer};
use serde_json::json;
use tokio_util::sync::DropGuard;
use vsm_bindings::mcp::pinned::Method;
use vsm_core::Json;
use vsm_core::show::excerpt;
use vsm_engine::host::OriginalCall;
use vsm_engine::lock;

use super::call::{Call, Ended, Returned};
use super::questions::with;
use super::relaying::Relaying;
use super::sources::Source;
use super::{GateServer, result};

/// Of one server's list, where the lists of several are joined.
const MOST_PAGES: usize = 100;
/// For each session.
pub(super) const MOST_SUBSCRIPTIONS: usize = 1024;

type Context = RequestContext<RoleServer>;

pub(super) enum Answered {
    /// Dropping the guard ends any subscription that the request made.
    Now(Json, Option<DropGuard>),
    Later(InputRequiredResult),
}

impl GateServer {
    /// The servers at which this caller may make the request.
    pub(super) fn sources(&self, method: Method) -> Vec<&Source> {
        let may_call = |step| self.caller.acting(&self.gate.machine, step).is_some();
        self.gate
            .sources
            .iter()
            .filter(|source| source.steps.get(&method).copied().is_some_and(may_call))
            .collect()
    }

    /// One server's list is passed on page by page. Those of several are joined, without any that fails.
    pub(super) async fn list(
        &self,
        method: Method,
        cursor: Option<String>,
        context: &Context,
    ) -> Result<Json, ErrorData> {
        let (sources, member) = (self.sources(method), items_member(method));
        if let [source] = sources[..] {
            return self.page(source, method, cursor, context).await;
        }
        if cursor.is_some() {
            return Err(ErrorData::invalid_params("this list has only one page", None));
        }
        let (mut items, mut errors) = (Vec::new(), Vec::new());
        for source in &sources {
            match self.all_items(source, method, context).await {
                Ok(more) => items.extend(more),
                Err(error) => errors.push(error),
            }
        }
        match errors.pop().filter(|_| errors.len() + 1 == sources.len()) {
            Some(error) => Err(error),
            None => Ok(Json::object([(member, Json::Array(items))])),
        }
    }

    pub(super) async fn read(
        &self,
        uri: &str,
        returned: Returned,
        context: &Context,
    ) -> Result<Answered, ErrorData> {
        let source = self.source_of_uri(Method::ReadResource, uri, context).await?;
        self.request(
            (source, Method::ReadResource),
            Json::object([("uri", uri.into())]),
            returned,
            (context, None),
        )
        .await
    }

    pub(super) async fn subscribe_to(
        &self,
        uri: &str,
        context: &Context,
        sink: Option<&SubscriptionSink>,
    ) -> Result<Option<DropGuard>, ErrorData> {
        let source = self.source_of_uri(Method::Subscribe, uri, context).await?;
        let arguments = Json::object([("uri", uri.into())]);
        Ok(self
            .request((source, Method::Subscribe), arguments, Returned::default(), (context, sink))
            .await?
            .at_once()?
            .1)
    }

    pub(super) async fn prompt(
        &self,
        (name, arguments): (&str, Option<Json>),
        returned: Returned,
        context: &Context,
    ) -> Result<Answered, ErrorData> {
        let (source, name) = self.source_of_prompt(Method::GetPrompt, name)?;
        let arguments = with(Json::object([("name", name.into())]), "arguments", arguments);
        self.request((source, Method::GetPrompt), arguments, returned, (context, None)).await
    }

    pub(super) async fn completion(&self, params: Json, context: &Context) -> Result<Json, ErrorData> {
        let (mut params, method) = (with(params, "_meta", None), Method::Complete);
        let reference = params.get("ref").cloned().unwrap_or_default();
        let text = |name| reference.get(name).and_then(Json::as_str);
        let source = match text("uri") {
            Some(uri) => self.source_of_uri(method, uri, context).await.ok(),
            None => {
                self.source_of_prompt(method, text("name").unwrap_or_default()).ok().map(|(source, name)| {
                    params =
                        with(params.clone(), "ref", Some(with(reference.clone(), "name", Some(name.into()))));
                    source
                })
            }
        };
        // A client asks for any prompt or template, although only some of the servers may complete theirs.
        let Some(source) = source else { return Ok(json!({"completion": {"values": []}}).into()) };
        Ok(self.request((source, method), params, Returned::default(), (context, None)).await?.at_once()?.0)
    }

    async fn page(
        &self,
        source: &Source,
        method: Method,
        cursor: Option<String>,
        context: &Context,
    ) -> Result<Json, ErrorData> {
        let arguments = Json::object(cursor.map(|cursor| ("cursor", cursor.into())));
        let answered =
            self.request((source, method), arguments, Returned::default(), (context, None)).await?;
        let (page, guard) = answered.at_once()?;
        // Each request for a list takes the place of the last in hearing of changes.
        if let (Some(guard), Some(step)) = (guard, source.steps.get(&method)) {
            lock(&self.session.list_watches).insert(*step, guard);
        }
        let prefixed = |prompt: &Json| {
            let name = prompt
                .get("name")
                .and_then(Json::as_str)
                .map(|name| format!("{}{name}", source.prefix).into());
            with(prompt.clone(), "name", name)
        };
        Ok(match page.get("prompts").and_then(Json::as_array).filter(|_| method == Method::ListPrompts) {
            Some(prompts) => with(page.clone(), "prompts", Some(Json::array(prompts.iter().map(prefixed)))),
            None => page,
        })
    }

    async fn all_items(
        &self,
        source: &Source,
        method: Method,
        context: &Context,
    ) -> Result<Vec<Json>, ErrorData> {
        let (mut items, mut cursor) = (Vec::new(), None);
        for _ in 0..MOST_PAGES {
            let page = self.page(source, method, cursor, context).await?;
            items.extend_from_slice(
                page.get(items_member(method)).and_then(Json::as_array).unwrap_or_default(),
            );
            cursor = page.get("nextCursor").and_then(Json::as_str).map(str::to_owned);
            if cursor.is_none() {
                break;
            }
        }
        Ok(items)
    }

    /// An address is never tried on a server, since it may hold what only another should see.
    async fn source_of_uri(
        &self,
        method: Method,
        uri: &str,
        context: &Context,
    ) -> Result<&Source, ErrorData> {
        let has_resources = |source: &&Source| {
            [Method::ReadResource, Method::ListResources, method]
                .iter()
                .any(|it| *it != Method::Complete && source.steps.contains_key(it))
        };
        let all: Vec<_> = self.gate.sources.iter().filter(has_resources).collect();
        let scheme = uri.split(':').next().unwrap_or_default();
        let has_scheme = |source: &&Source| source.schemes.iter().any(|own| own.eq_ignore_ascii_case(scheme));
        let pinned: Vec<_> = all.iter().copied().filter(has_scheme).collect();
        let unpinned: Vec<_> = all.iter().copied().filter(|source| source.schemes.is_empty()).collect();
        let found = match (&all[..], &pinned[..]) {
            ([only], _) | (_, [only]) => Some(*only),
            (_, []) => (self.source_listing(&all, uri, context).await)
                .or(unpinned.first().copied().filter(|_| unpinned.len() == 1)),
            _ => self.source_listing(&pinned, uri, context).await,
        };
        found
            .filter(|found| self.sources(method).iter().any(|source| std::ptr::eq(*source, *found)))
            .ok_or_else(|| {
                let message =
                    format!("there is no resource `{}` for `{}` here", excerpt(uri), method.as_str());
                ErrorData::resource_not_found(message, Some(json!({"uri": uri})))
            })
    }

    /// The first that lists the address, or else the one whose template has most in common with it.
    async fn source_listing<'s>(
        &self,
        sources: &[&'s Source],
        uri: &str,
        context: &Context,
    ) -> Option<&'s Source> {
        let mut best = None;
        for (method, member) in [(Method::ListResources, "uri"), (Method::ListTemplates, "uriTemplate")] {
            for &source in sources.iter().filter(|source| source.steps.contains_key(&method)) {
                for item in self.all_items(source, method, context).await.unwrap_or_default() {
                    let listed = item.get(member).and_then(Json::as_str).unwrap_or_default();
                    match listed.split_once('{').map(|(fixed, _)| fixed) {
                        _ if listed == uri => return Some(source),
                        Some(fixed)
                            if uri.starts_with(fixed)
                                && best.is_none_or(|(length, _)| fixed.len() > length) =>
                        {
                            best = Some((fixed.len(), source));
                        }
                        _ => {}
                    }
                }
            }
        }
        best.map(|(_, source)| source)
    }

    /// With the name that the server has for it.
    fn source_of_prompt<'n>(&self, method: Method, name: &'n str) -> Result<(&Source, &'n str), ErrorData> {
        let has_prompts = |source: &&Source| {
            [Method::ListPrompts, Method::GetPrompt].iter().any(|it| source.steps.contains_key(it))
        };
        let fitting = self.gate.sources.iter().filter(has_prompts);
        let fitting = fitting.filter_map(|source| Some((source, name.strip_prefix(&source.prefix)?)));
        let is_offered = |(found, _): &(&Source, _)| {
            self.sources(method).iter().any(|source| std::ptr::eq(*source, *found))
        };
        (fitting.min_by_key(|(_, own)| own.len()).filter(is_offered))
            .ok_or_else(|| ErrorData::invalid_params(format!("there is no prompt `{}`", excerpt(name)), None))
    }

    async fn request(
        &self,
        (source, method): (&Source, Method),
        arguments: Json,
        returned: Returned,
        (context, sink): (&Context, Option<&SubscriptionSink>),
    ) -> Result<Answered, ErrorData> {
        let step = *source.steps.get(&method).ok_or_else(|| not_offered(method))?;
        let (machine, uri) = (&self.gate.machine, arguments.get("uri").and_then(Json::as_str));
        let is_judged =
            machine[step].parameters.iter().any(|it| !machine.carried.parameters.contains(&it.field.span));
        if let Some(uri) = uri.filter(|uri| is_judged && !is_resolved(uri)) {
            let message = format!(
                "`{}` could lead elsewhere; give the address without `.`, `..` or `\\`",
                excerpt(uri)
            );
            return Err(ErrorData::invalid_params(message, None));
        }
        let tool = machine[step].json_name.clone();
        let original = OriginalCall { tool, arguments: arguments.clone(), is_pinned: false };
        let mut relaying =
            Relaying::new(self, context, matches!(method, Method::ReadResource | Method::GetPrompt));
        if let Some(sink) = sink {
            relaying = relaying.with_sink(sink);
        }
        let is_watching = matches!(method, Method::Subscribe | Method::ListResources | Method::ListPrompts);
        let guard = is_watching.then(|| relaying.cancellation().drop_guard());
        match Box::pin(self.take_step(Call { step, arguments, original }, returned, relaying, context))
            .await?
        {
            Ended::Done(mut report) => {
                // A read can be made again, so its result need not be kept for a repeat.
                report.take_delivery().inspect(|delivery| delivery.confirm());
                Ok(Answered::Now(result::of_request(report, context)?, guard))
            }
            Ended::Later(round) => Ok(Answered::Later(round)),
            Ended::Failed(message) => Err(ErrorData::internal_error(message, None)),
        }
    }
}

impl Answered {
    fn at_once(self) -> Result<(Json, Option<DropGuard>), ErrorData> {
        match self {
            Self::Now(result, guard) => Ok((result, guard)),
            // INVARIANT: nothing is asked during a request that has no rounds.
            Self::Later(_) => Err(ErrorData::internal_error("this request cannot ask a question", None)),
        }
    }
}

/// Whether a server will take the address for what its spelling shows to a rule.
fn is_resolved(uri: &str) -> bool {
    let decoded = percent_encoding::percent_decode_str(uri).decode_utf8_lossy();
    !decoded.contains(|it: char| it == '\\' || it.is_control())
        && decoded.split(['/', '?', '#']).all(|segment| !matches!(segment.trim_end(), "." | ".."))
}

pub(super) fn not_offered(method: Method) -> ErrorData {
    ErrorData::new(rmcp::model::ErrorCode::METHOD_NOT_FOUND, method.as_str(), None)
}

fn items_member(method: Method) -> &'static str {
    match method {
        Method::ListPrompts => "prompts",
        Method::ListTemplates => "resourceTemplates",
        _ => "resources",
    }
}
