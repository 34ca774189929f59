//! Log lines. A line of input is a log (`R` for `registry.log`, else the skill's), a signer (a digit) and an action.
//!
//! Each is chained and signed here, from the written rules of the format. In an action, `$K2` is a key, `$R2` and `$S2`
//! are heads of the two logs, and `$D0` is a digest. A line that starts with `!` is read as it is.

#![no_main]

use std::sync::LazyLock;

use base64::prelude::{BASE64_STANDARD, Engine};
use skillpkg_format::log::{Check, RegistryLog, Role, Signatures, SkillLog};
use skillpkg_format::{Digest, Result, SecretKey};

const MAX_LINES: usize = 16;

static KEYS: LazyLock<[SecretKey; 5]> = LazyLock::new(|| [1, 2, 3, 4, 5].map(|it| SecretKey::from_seed([it; 32])));
static FIRST_LINE: LazyLock<String> =
    LazyLock::new(|| signed("", &KEYS[0], r#"{"init":{"admin":"founder","nonce":""}}"#));

libfuzzer_sys::fuzz_target!(|input: &str| {
    let (mut registry_text, mut skill_text) = (FIRST_LINE.clone(), String::new());
    let mut registry = RegistryLog::read(registry_text.as_bytes(), Check::Cached).unwrap();
    for line in input.lines().take(MAX_LINES) {
        if let Some(raw) = line.strip_prefix('!') {
            assert!(read(&format!("{raw}\n"), &registry, Check::Runs).is_err(), "an unsigned line was taken");
            continue;
        }
        let Some((&[log, signer], action)) = line.split_at_checked(2).and_then(|(start, action)| {
            Some((<&[u8; 2]>::try_from(start.as_bytes()).ok()?, filled_in(action, &registry_text, &skill_text)))
        }) else {
            continue;
        };
        let key = &KEYS[usize::from(signer.wrapping_sub(b'0')) % KEYS.len()];
        let (text, skill) = if log == b'R' { (&mut registry_text, "") } else { (&mut skill_text, r#""skill":"pdf","#) };
        let prev = text.lines().last().map(|last| format!(r#""prev":"{}","#, Digest::of(last))).unwrap_or_default();
        let line = signed(&format!(r#""registry":"{}",{skill}{prev}"#, registry.id()), key, &action);
        if log == b'R' {
            let Ok(longer) = registry.clone().extend(line.as_bytes(), Check::Cached) else { continue };
            assert!(longer.members().any(|it| it.role == Role::Admin && it.revoked.is_none()), "no admin is left");
            if !registry.member(&key.public()).is_some_and(|it| it.role == Role::Admin && it.revoked.is_none()) {
                assert_eq!(members(&longer), members(&registry), "only an admin changes the members");
            }
            registry = longer;
        } else {
            let Ok(before) = read(text, &registry, Check::Cached) else { continue };
            let Ok(after) = before.clone().extend(line.as_bytes(), &registry, Check::Cached) else { continue };
            check_step(&before, &after, key, &registry);
            let is_void = after.void().len() > before.void().len();
            assert_eq!(before.check_own(&line, &registry).is_err(), is_void, "writers and readers disagree");
        }
        *text += &line;
    }

    assert_eq!(members(&RegistryLog::read(registry_text.as_bytes(), Check::All).unwrap()), members(&registry));
    let outcome = |check| read(&skill_text, &registry, check).map(|log| state(&log));
    assert_eq!(outcome(Check::Runs), outcome(Check::Cached));
    if !skill_text.is_empty() {
        let [high, low, bit, ..] = Digest::of(input).0;
        let (place, mut changed) = (usize::from(u16::from_be_bytes([high, low])), skill_text.clone().into_bytes());
        changed[place % skill_text.len()] ^= 1 << (bit % 7);
        let empty = SkillLog::empty("pdf".parse().unwrap(), &registry);
        let read = Signatures::in_one_batch(|all| empty.clone().extend_with(&changed, &registry, Check::Runs, all));
        assert!(read.is_err(), "a changed bit went unnoticed");
    }
});

fn signed(place: &str, key: &SecretKey, action: &str) -> String {
    let public = key.public();
    let entry = format!(r#"{{"format":1,{place}"time":"2027-01-01T00:00:00Z","key":"{public}","action":{action}}}"#);
    let signature = BASE64_STANDARD.encode(key.sign(format!("skillpkg-log-entry\0{entry}").as_bytes()).to_bytes());
    format!("{{\"entry\":{entry},\"sig\":\"{signature}\"}}\n")
}

fn filled_in(action: &str, registry: &str, skill: &str) -> String {
    let head = |text: &str, lines: usize| {
        let hash = Digest::of(text.lines().nth(lines.wrapping_sub(1)).unwrap_or_default());
        format!(r#"{{"lines":{lines},"hash":"{hash}"}}"#)
    };
    let mut parts = action.split('$');
    let start = parts.next().unwrap_or_default().to_owned();
    parts.fold(start, |done, part| {
        let [kind, digit @ b'0'..=b'9', ..] = *part.as_bytes() else { return done + part };
        let number = usize::from(digit - b'0');
        let value = match kind {
            b'K' => format!(r#""{}""#, KEYS[number % KEYS.len()].public()),
            b'R' => head(registry, number),
            b'S' => head(skill, number),
            _ => format!(r#""{}""#, Digest([digit; 32])),
        };
        done + &value + &part[2..]
    })
}

fn read(text: &str, registry: &RegistryLog, check: Check) -> Result<SkillLog> {
    SkillLog::read("pdf".parse().unwrap(), text.as_bytes(), registry, check)
}

fn members(registry: &RegistryLog) -> Vec<(String, Role, bool)> {
    registry.members().map(|it| (it.name.to_string(), it.role, it.revoked.is_some())).collect()
}

fn state(log: &SkillLog) -> String {
    format!("{:?}", (log.releases(), log.owners(), log.deprecations()))
}

fn check_step(before: &SkillLog, after: &SkillLog, key: &SecretKey, registry: &RegistryLog) {
    let may_write = registry.member(&key.public()).is_some_and(|member| {
        let owns = before.releases().is_empty() || before.owners().contains(&member.key);
        member.revoked.is_none() && (member.role == Role::Admin || (member.role == Role::Publisher && owns))
    });
    if !may_write || after.void().len() > before.void().len() {
        assert_eq!(state(before), state(after), "an entry without authority had an effect");
    }
    for old in before.releases() {
        let new = after.release(&old.release.version).expect("a release stays");
        assert_eq!(new.release, old.release, "a published version changed");
        assert!(new.yanked == old.yanked || !old.yanked.as_ref().is_some_and(|it| it.purged), "a purge was undone");
    }
    assert!(after.releases().is_sorted_by(|a, b| a.release.version.cmp_precedence(&b.release.version).is_lt()));
    assert_eq!(after.owners().is_empty(), after.releases().is_empty());
}
