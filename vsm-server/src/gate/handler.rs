//! The gate as an MCP server.
#![expect(deprecated, reason = "clients still use logging, roots and `resources/subscribe`")]

use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CompleteRequestParams, CompleteResult, GetPromptRequestParams,
    GetPromptResponse, GetPromptResult, Implementation, InitializeRequestParams, InitializeResult,
    ListPromptsResult, ListResourceTemplatesResult, ListResourcesResult, ListToolsResult,
    PaginatedRequestParams, ReadResourceRequestParams, ReadResourceResponse, ReadResourceResult,
    ServerConfig, SetLevelRequestParams, SubscribeRequestParams, SubscriptionFilter,
    UnsubscribeRequestParams,
};
use rmcp::service::{NotificationContext, RequestContext, SubscriptionContext};
use rmcp::{ErrorData, RoleServer, ServerHandler};
use serde_json::json;
use uuid::Uuid;
use vsm_bindings::mcp::pinned::Method;
use vsm_core::Json;
use vsm_core::show::excerpt;
use vsm_engine::host::OriginalCall;
use vsm_engine::lock;

use super::call::{Call, Ended, Returned};
use super::relaying::{Relaying, closing};
use super::resources::{Answered, MOST_SUBSCRIPTIONS, not_offered};
use super::{GateServer, result};
use crate::mcp::confirm_when_written;
use crate::wire;

type Context = RequestContext<RoleServer>;

impl GateServer {
    async fn call(
        &self,
        params: CallToolRequestParams,
        context: &Context,
    ) -> Result<CallToolResponse, ErrorData> {
        let (machine, tools) = (&self.gate.machine, &self.gate.tools);
        let found = tools
            .find(machine, &self.caller, &params.name)
            .filter(|(id, _)| self.gate.request_steps().all(|step| step != *id));
        let Some((step, acting)) = found else {
            let message = format!("there is no tool `{}`", excerpt(&params.name));
            let is_imported = machine.transition_ids().any(|id| tools.pin(id).is_some());
            // That is how the official SDKs answer in each era, and so what the server's clients are used to.
            return match is_imported && result::is_legacy(context) {
                true => Ok(result::unknown_tool(message).into()),
                false => Err(ErrorData::invalid_params(message, None)),
            };
        };
        let sent = wire::arguments(&params, context);
        let arguments = match tools.arguments(machine, (step, acting), &sent) {
            Ok(arguments) => arguments,
            // The engine refuses these too, and then journals the call and passes it on.
            Err(_) if self.gate.engine.is_report_only() => sent.clone(),
            Err(problem) => return Ok(result::bad_input(problem).into()),
        };
        let original = OriginalCall {
            // The binding finds an offered transition by this, and the pins may have given its tool another name.
            tool: machine[step].offers.map_or(&*params.name, |_| &machine[step].json_name).to_owned(),
            arguments: sent,
            is_pinned: tools.pin(step).is_some(),
        };
        let returned = Returned { state: params.request_state, responses: params.input_responses };
        let relaying = Relaying::new(self, context, true);
        match self.take_step(Call { step, arguments, original }, returned, relaying, context).await? {
            Ended::Done(mut report) => {
                confirm_when_written(&mut report, context);
                result::of_report(report, (machine, &machine[step]), context).map(Into::into)
            }
            Ended::Later(round) => Ok(round.into()),
            Ended::Failed(message) => Ok(result::failure(message).into()),
        }
    }

    fn offers_any(&self, methods: &[Method]) -> bool {
        methods.iter().any(|method| !self.sources(*method).is_empty())
    }

    fn offers_resources(&self) -> bool {
        self.offers_any(&[
            Method::ListResources,
            Method::ListTemplates,
            Method::ReadResource,
            Method::Subscribe,
        ])
    }

    fn require(&self, method: Method) -> Result<(), ErrorData> {
        if self.offers_any(&[method]) { Ok(()) } else { Err(not_offered(method)) }
    }

    async fn listed<T: Default + serde::de::DeserializeOwned>(
        &self,
        method: Method,
        page: Option<PaginatedRequestParams>,
        context: &Context,
    ) -> Result<T, ErrorData> {
        let is_declared = match method {
            Method::ListPrompts => self.offers_any(&[Method::ListPrompts, Method::GetPrompt]),
            _ => self.offers_resources(),
        };
        if !is_declared {
            return Err(not_offered(method));
        }
        let list = Box::pin(self.list(method, page.and_then(|page| page.cursor), context)).await?;
        wire::answer_with(list, T::default(), context)
    }
}

impl ServerHandler for GateServer {
    fn get_info(&self) -> ServerConfig {
        let mut capabilities = json!({"tools": {}, "logging": {}});
        if self.offers_resources() {
            capabilities["resources"] =
                if self.offers_any(&[Method::Subscribe]) { json!({"subscribe": true}) } else { json!({}) };
        }
        if self.offers_any(&[Method::ListPrompts, Method::GetPrompt]) {
            capabilities["prompts"] = json!({});
        }
        if self.offers_any(&[Method::Complete]) {
            capabilities["completions"] = json!({});
        }
        let machine = &self.gate.machine;
        let mut info = ServerConfig::new(serde_json::from_value(capabilities).unwrap_or_default())
            .with_server_info(Implementation::new(machine.name.as_str(), env!("CARGO_PKG_VERSION")));
        info.instructions = self.gate.tools.instructions.clone();
        info
    }

    /// Only a legacy session, which begins here, hears that a list has changed.
    async fn initialize(
        &self,
        request: InitializeRequestParams,
        context: Context,
    ) -> Result<InitializeResult, ErrorData> {
        context.peer.set_peer_info(request.clone());
        *lock(&self.session.roots_version) = Uuid::new_v4().to_string();
        let mut result = self.negotiate_initialize(&request)?;
        result.capabilities.resources.iter_mut().for_each(|it| it.list_changed = Some(true));
        result.capabilities.prompts.iter_mut().for_each(|it| it.list_changed = Some(true));
        Ok(result)
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: Context,
    ) -> Result<ListToolsResult, ErrorData> {
        Ok(ListToolsResult::with_all_items(self.gate.list(&self.caller)))
    }

    async fn call_tool(
        &self,
        params: CallToolRequestParams,
        context: Context,
    ) -> Result<CallToolResponse, ErrorData> {
        // rmcp moves this future several times in spawning it, and it has many kilobytes.
        Box::pin(self.call(params, &context)).await
    }

    async fn list_resources(
        &self,
        page: Option<PaginatedRequestParams>,
        context: Context,
    ) -> Result<ListResourcesResult, ErrorData> {
        self.listed(Method::ListResources, page, &context).await
    }

    async fn list_resource_templates(
        &self,
        page: Option<PaginatedRequestParams>,
        context: Context,
    ) -> Result<ListResourceTemplatesResult, ErrorData> {
        self.listed(Method::ListTemplates, page, &context).await
    }

    async fn list_prompts(
        &self,
        page: Option<PaginatedRequestParams>,
        context: Context,
    ) -> Result<ListPromptsResult, ErrorData> {
        self.listed(Method::ListPrompts, page, &context).await
    }

    async fn read_resource(
        &self,
        params: ReadResourceRequestParams,
        context: Context,
    ) -> Result<ReadResourceResponse, ErrorData> {
        if !self.offers_resources() {
            return Err(not_offered(Method::ReadResource));
        }
        let returned = Returned { state: params.request_state, responses: params.input_responses };
        match Box::pin(self.read(&params.uri, returned, &context)).await? {
            Answered::Now(result, _) => {
                wire::answer_with(result, ReadResourceResult::new(Vec::new()), &context).map(Into::into)
            }
            Answered::Later(round) => Ok(round.into()),
        }
    }

    async fn get_prompt(
        &self,
        params: GetPromptRequestParams,
        context: Context,
    ) -> Result<GetPromptResponse, ErrorData> {
        self.require(Method::GetPrompt)?;
        let arguments = params.arguments.map(|arguments| Json::from(serde_json::Value::from(arguments)));
        let returned = Returned { state: params.request_state, responses: params.input_responses };
        match Box::pin(self.prompt((&params.name, arguments), returned, &context)).await? {
            Answered::Now(result, _) => {
                wire::answer_with(result, GetPromptResult::default(), &context).map(Into::into)
            }
            Answered::Later(round) => Ok(round.into()),
        }
    }

    async fn complete(
        &self,
        params: CompleteRequestParams,
        context: Context,
    ) -> Result<CompleteResult, ErrorData> {
        self.require(Method::Complete)?;
        let result =
            Box::pin(self.completion(serde_json::to_value(params).unwrap_or_default().into(), &context))
                .await?;
        wire::answer_with(result, CompleteResult::default(), &context)
    }

    async fn subscribe(&self, params: SubscribeRequestParams, context: Context) -> Result<(), ErrorData> {
        self.require(Method::Subscribe)?;
        if lock(&self.session.subscriptions).len() >= MOST_SUBSCRIPTIONS {
            let message =
                format!("a session may have at most {MOST_SUBSCRIPTIONS} subscriptions; end one first");
            return Err(ErrorData::invalid_request(message, None));
        }
        let guard = Box::pin(self.subscribe_to(&params.uri, &context, None)).await?;
        lock(&self.session.subscriptions).extend(guard.map(|guard| (params.uri, guard)));
        Ok(())
    }

    async fn unsubscribe(&self, params: UnsubscribeRequestParams, _: Context) -> Result<(), ErrorData> {
        self.require(Method::Subscribe)?;
        lock(&self.session.subscriptions).remove(&params.uri);
        Ok(())
    }

    fn accepted_subscription_filter(&self, requested: &SubscriptionFilter) -> Option<SubscriptionFilter> {
        self.require(Method::Subscribe).ok()?;
        let mut accepted = SubscriptionFilter::new();
        accepted.resource_subscriptions = requested
            .resource_subscriptions
            .as_ref()
            .map(|uris| uris.iter().take(MOST_SUBSCRIPTIONS).cloned().collect());
        Some(accepted)
    }

    /// The acknowledgement has been sent already, so a subscription that is refused ends the stream with its error.
    async fn listen(&self, subscription: SubscriptionContext) -> Result<(), ErrorData> {
        let (context, mut guards) = (subscription.request_context(), Vec::new());
        for uri in subscription.accepted().resource_subscriptions.iter().flatten() {
            guards.push(Box::pin(self.subscribe_to(uri, context, Some(subscription.sink()))).await?);
        }
        tokio::select! {
            () = wire::abandoned(context) => {}
            () = wire::input_ended(context) => {}
            () = closing(&self.gate.engine) => {}
        }
        Ok(())
    }

    async fn set_level(&self, params: SetLevelRequestParams, _: Context) -> Result<(), ErrorData> {
        *lock(&self.session.log_level) = Some(params.level);
        Ok(())
    }

    async fn on_roots_list_changed(&self, _: NotificationContext<RoleServer>) {
        *lock(&self.session.roots_version) = Uuid::new_v4().to_string();
    }
}
