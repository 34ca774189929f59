//! The MCP methods, for both revisions and both transports.

use std::sync::Arc;

use axum::http::request::Parts;
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, GetPromptRequestParams, GetPromptResponse,
    GetSkillRequestParams, GetSkillResult, Implementation, ListPromptsResult, ListResourcesResult, ListSkillsResult,
    ListToolsResult, PaginatedRequestParams, ReadResourceRequestParams, ReadResourceResponse, ReadResourceResult,
    ServerCapabilities, ServerConfig, SubscriptionFilter, Tool,
};
use rmcp::service::{NotificationContext, RequestContext, SubscriptionContext};
use rmcp::{ErrorData, RoleServer, ServerHandler};
use serde_json::{Value, json};
use skillpkg_format::{Error, ErrorKind};
use tokio::sync::watch;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::skills;
use crate::failure::with_hint;
use crate::serve::{Server, trace};

type Context = RequestContext<RoleServer>;
type Page = Option<PaginatedRequestParams>;
type Answer<T> = Result<T, ErrorData>;
/// Cheap to copy, as the copies share their schemas.
pub type ToolList = Answer<Vec<Tool>>;

/// One for each session, or for each request where there are no sessions.
pub struct Handler {
    server: Arc<Server>,
    /// Subscribed before the client can list anything, so that no change is missed.
    changes: watch::Receiver<()>,
    session: DropGuard,
}

impl Handler {
    pub fn new(server: Arc<Server>) -> Self {
        Self { changes: server.changes.subscribe(), server, session: CancellationToken::new().drop_guard() }
    }
}

impl ServerHandler for Handler {
    fn get_info(&self) -> ServerConfig {
        let capabilities = ServerCapabilities::builder()
            .enable_tools()
            .enable_tool_list_changed()
            .enable_prompts()
            .enable_prompts_list_changed()
            .enable_resources()
            .enable_resources_list_changed()
            .enable_skills();
        ServerConfig::new(capabilities.build())
            .with_server_info(Implementation::new("skillpkg", env!("CARGO_PKG_VERSION")))
    }

    async fn list_tools(&self, page: Page, _: Context) -> Answer<ListToolsResult> {
        only_page(page)?;
        let offer = self.server.offer().await;
        let tools = offer.mcp_tools.get_or_init(|| {
            let tools = self.server.listed(&offer).iter().map(|tool| serde_json::from_value(tool.for_mcp()));
            tools.collect::<Result<_, _>>().map_err(|fault| ErrorData::internal_error(fault.to_string(), None))
        });
        Ok(ListToolsResult::with_all_items(tools.clone()?))
    }

    async fn call_tool(&self, request: CallToolRequestParams, context: Context) -> Answer<CallToolResponse> {
        let trace =
            trace::in_meta(&context.meta).or_else(|| trace::in_headers(&context.extensions.get::<Parts>()?.headers));
        let call = self.server.call_tool(&request.name, Value::Object(request.arguments.unwrap_or_default()), trace);
        match context.ct.run_until_cancelled(call).await {
            Some(Ok(envelope)) if envelope.error.is_none() => Ok(CallToolResult::structured(json!(envelope)).into()),
            Some(Ok(envelope)) => Ok(CallToolResult::structured_error(json!(envelope)).into()),
            Some(Err(unknown)) => {
                let message = unknown.error.map(|it| format!("{}; {}", it.message, it.hint));
                Err(ErrorData::invalid_params(message.unwrap_or_default(), None))
            }
            // rmcp sends no answer to a cancelled request.
            None => Err(ErrorData::internal_error("the call was cancelled", None)),
        }
    }

    async fn list_skills(&self, page: Page, _: Context) -> Answer<ListSkillsResult> {
        only_page(page)?;
        let entries = self.server.reading(|offer| Ok(offer.documents().flat_map(|it| skills::entry(&it)).collect()));
        Ok(ListSkillsResult::with_all_items(entries.await.map_err(refusal)?))
    }

    async fn get_skill(&self, request: GetSkillRequestParams, _: Context) -> Answer<GetSkillResult> {
        let entry = self.server.reading(move |offer| skills::entry_at(offer, &request.uri));
        Ok(GetSkillResult::new(entry.await.map_err(refusal)?))
    }

    async fn list_resources(&self, page: Page, _: Context) -> Answer<ListResourcesResult> {
        only_page(page)?;
        Ok(ListResourcesResult::with_all_items(self.server.offer().await.documents().map(skills::resource).collect()))
    }

    async fn read_resource(&self, request: ReadResourceRequestParams, _: Context) -> Answer<ReadResourceResponse> {
        let uri = request.uri.clone();
        match self.server.reading(move |offer| skills::contents(offer, &uri)).await {
            Ok(contents) => Ok(ReadResourceResult::new(vec![contents]).into()),
            Err(fault) if fault.kind == ErrorKind::NotFound => {
                Err(ErrorData::resource_not_found(with_hint(&fault), Some(json!({ "uri": request.uri }))))
            }
            Err(fault) => Err(refusal(fault)),
        }
    }

    async fn list_prompts(&self, page: Page, _: Context) -> Answer<ListPromptsResult> {
        only_page(page)?;
        Ok(ListPromptsResult::with_all_items(self.server.offer().await.documents().map(skills::prompt).collect()))
    }

    async fn get_prompt(&self, request: GetPromptRequestParams, _: Context) -> Answer<GetPromptResponse> {
        let prompt = self.server.reading(move |offer| skills::filled_prompt(offer, &request.name));
        Ok(prompt.await.map_err(refusal)?.into())
    }

    /// Up to 2025-11-25, every session is told of changes.
    async fn on_initialized(&self, context: NotificationContext<RoleServer>) {
        let (mut changes, peer) = (self.changes.clone(), context.peer);
        tokio::spawn(self.session.token().clone().run_until_cancelled_owned(async move {
            while changes.changed().await.is_ok() {
                let _ = peer.notify_tool_list_changed().await;
                let _ = peer.notify_resource_list_changed().await;
                let _ = peer.notify_prompt_list_changed().await;
            }
        }));
    }

    fn accepted_subscription_filter(&self, requested: &SubscriptionFilter) -> Option<SubscriptionFilter> {
        // rmcp narrows it to the capabilities.
        Some(requested.clone())
    }

    /// From 2026-07-28, only those who ask are told. The sink refuses what was not asked for.
    async fn listen(&self, context: SubscriptionContext) -> Answer<()> {
        let (mut changes, sink) = (self.server.changes.subscribe(), context.sink());
        loop {
            tokio::select! {
                () = context.cancelled() => return Ok(()),
                () = self.server.stopping.cancelled() => return Ok(()),
                _ = changes.changed() => {}
            }
            let _ = sink.notify_tool_list_changed().await;
            let _ = sink.notify_resource_list_changed().await;
            let _ = sink.notify_prompt_list_changed().await;
        }
    }
}

/// Lists come whole, so no cursor is one of this server's.
fn only_page(page: Page) -> Answer<()> {
    match page.and_then(|it| it.cursor) {
        Some(_) => Err(ErrorData::invalid_params("this list has one page, so there is no such cursor", None)),
        None => Ok(()),
    }
}

fn refusal(error: Error) -> ErrorData {
    match error.kind {
        ErrorKind::NotFound => ErrorData::invalid_params(with_hint(&error), None),
        _ => ErrorData::internal_error(with_hint(&error), None),
    }
}
