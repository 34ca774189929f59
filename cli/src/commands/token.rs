use jiff::{SignedDuration, Timestamp};
use serde_json::json;
use skillpkg_format::token::Token;
use skillpkg_format::{Observer, Result, error, period};
use skillpkg_registry::Location;

use crate::context::Context;
use crate::shared::options::RegistryOption;

/// Mint a token that reads a private server, or revoke one
///
/// Members need none: skillpkg mints short ones by itself. This is for CI, browsers and other clients, which pass it
/// in SKILLPKG_TOKEN or as `Authorization: Bearer`. It works at one URL, and never allows writing.
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  skillpkg token --registry https://skills.example.com --expires 30d\n  skillpkg token revoke 5f0c…"
)]
pub struct Args {
    #[command(subcommand)]
    command: Option<Command>,

    /// How long the token lasts
    #[arg(long, global = true, visible_alias = "ttl", value_name = "PERIOD", default_value = "90d", value_parser = period::parse)]
    expires: u64,

    #[command(flatten)]
    registry: RegistryOption,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Print a new token; the default
    #[command(after_help = "Example:\n  skillpkg token mint --expires 30d")]
    Mint,
    /// Stop a token for good; its member or an admin may
    #[command(after_help = "Example:\n  skillpkg token revoke 5f0c…")]
    Revoke {
        /// The token's id, or the token itself
        #[arg(value_name = "ID")]
        token: String,
    },
}

pub fn run(args: Args, context: &Context) -> Result<()> {
    let (ui, mut client) = (context.ui, args.registry.client(context)?);
    if let Some(Command::Revoke { token }) = args.command {
        let is_id = token.len() == 24 && token.bytes().all(|digit| digit.is_ascii_hexdigit());
        let claims = (!is_id).then(|| token.parse::<Token>()).transpose();
        let hint = "give the token, or the id of 24 digits that was printed with it";
        let claims = claims.map_err(|fault| fault.hint(hint))?.map(|token| token.claims);
        let (minted_by, id) = (claims.as_ref().map(|it| it.key), claims.map_or(token.to_ascii_lowercase(), |it| it.id));
        if !skillpkg_ops::revoke_token(&mut client, &id, minted_by, ui)? {
            ui.note("you are not an admin, so this stops the token only if your key minted it");
        }
        ui.result(&json!({ "id": id, "revoked": true }), || ui.status("Revoked", format!("the token `{id}`")));
        return Ok(());
    }
    let Location::Http(url) = client.location() else {
        return Err(error!(Invalid, "a token is for a server, and {} is not one", client.location())
            .hint("name the server's URL with `--registry`"));
    };
    if skillpkg_registry::http::is_in_the_clear(url) {
        let warning = error!(Invalid, "anyone on the way to {url} can read a token that is sent there");
        ui.warn(warning.hint("put a proxy with TLS before the server, and name its `https://` URL"));
    }
    let lifetime = SignedDuration::from_secs(args.expires.try_into().unwrap_or(i64::MAX));
    let expires = Timestamp::now().checked_add(lifetime).map_err(|_| error!(Invalid, "`--expires` is too far away"))?;
    let token = Token::mint(&client.access().key()?, url.as_str(), expires);
    let (id, url, until) = (&token.claims.id, &token.claims.url, expires.strftime("%F %R UTC"));
    ui.result(&json!({ "token": token.expose(), "id": id, "url": url, "expires": expires }), || {
        ui.out(token.expose());
        ui.note(&format!(
            "it reads {url} until {until}, while your key is a member's; `skillpkg token revoke {id}` stops it sooner"
        ));
    });
    Ok(())
}
