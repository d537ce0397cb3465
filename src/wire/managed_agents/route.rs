//! What an HTTP request asks of the service.

/// The beta that session requests must name.
pub(crate) const BETA: &str = "managed-agents-2026-04-01";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Route {
    Create,
    Retrieve,
    Update,
    Archive,
    Delete,
    Send,
    List,
    Stream {
        documented: bool,
    },
    Threads,
    /// Some other request about sessions.
    Other,
}

#[derive(Clone, Debug)]
pub(crate) struct Target {
    pub route: Route,
    pub session: Option<String>,
    /// The thread whose own log is listed or streamed.
    pub thread: Option<String>,
    pub query: Query,
}

/// The parameters after a path's `?`.
#[derive(Clone, Debug)]
pub(crate) struct Query(Vec<(String, String)>);

impl Target {
    /// `None` unless the path lies under `/v1/sessions`.
    pub(crate) fn parse(method: &str, path: &str) -> Option<Self> {
        let (path, query) = path.split_once('?').unwrap_or((path, ""));
        let (_, below) = path.split_once("/v1/sessions")?;
        let parts: Vec<_> = below.split('/').filter(|part| !part.is_empty()).collect();
        let (route, thread) = match (method.to_ascii_uppercase().as_str(), &parts[..]) {
            ("POST", []) => (Route::Create, None),
            ("GET", [_]) => (Route::Retrieve, None),
            ("POST", [_]) => (Route::Update, None),
            ("DELETE", [_]) => (Route::Delete, None),
            ("POST", [_, "archive"]) => (Route::Archive, None),
            ("POST", [_, "events"]) => (Route::Send, None),
            ("GET", [_, "events"]) => (Route::List, None),
            ("GET", [_, "events", "stream"]) => (Route::Stream { documented: true }, None),
            ("GET", [_, "stream"]) => (Route::Stream { documented: false }, None),
            ("GET", [_, "threads"]) => (Route::Threads, None),
            ("GET", [_, "threads", id, "events"]) => (Route::List, Some(id)),
            ("GET", [_, "threads", id, "stream"]) => (Route::Stream { documented: true }, Some(id)),
            ("GET", [_, "threads", id, "events", "stream"]) => {
                (Route::Stream { documented: false }, Some(id))
            }
            _ => (Route::Other, None),
        };
        Some(Self {
            route,
            session: parts.first().map(|id| (*id).to_owned()),
            thread: thread.map(|id| (*id).to_owned()),
            query: Query::parse(query),
        })
    }
}

impl Query {
    pub(crate) fn parse(text: &str) -> Self {
        Self(form_urlencoded::parse(text.as_bytes()).into_owned().collect())
    }

    /// The values of a query parameter, whether it is written `name`, `name[]` or `name[0]`.
    pub(crate) fn values<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a str> {
        let is_named = move |key: &str| key == name || key.split('[').next() == Some(name);
        self.0.iter().filter(move |(key, _)| is_named(key)).flat_map(|(_, value)| value.split(','))
    }

    /// Without what follows in brackets.
    #[cfg(all(feature = "cli", unix))]
    pub(crate) fn names(&self) -> impl Iterator<Item = &str> {
        self.0.iter().filter_map(|(key, _)| key.split('[').next())
    }

    pub(crate) fn value(&self, name: &str) -> Option<&str> {
        self.0.iter().find(|(key, _)| key == name).map(|(_, value)| value.as_str())
    }

    pub(crate) fn is_descending(&self) -> bool {
        self.value("order") == Some("desc")
    }

    pub(crate) fn filters_by(&self, name: &str) -> bool {
        self.values(name).next().is_some()
    }
}

/// Whether an `anthropic-beta` header names [`BETA`], or a later date of it.
pub(crate) fn names_beta(header: &str) -> bool {
    let is_dated =
        |name: &str| name.strip_prefix("managed-agents-").is_some_and(|date| date.starts_with('2'));
    header.split(',').map(str::trim).any(|name| is_dated(name) && name >= BETA)
}
