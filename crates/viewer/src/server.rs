//! Serves the page and its answers to this machine's user, and to nobody else.

use std::io::{self, Read};
use std::net::{Ipv4Addr, TcpListener};

use tiny_http::{Header, Method, Request, Response};

use crate::api::reply;
use crate::{Viewer, assets};

/// A long query must not hold up the timeline, and a browser opens six connections.
const WORKERS: usize = 6;
/// Enough for the planner of a deeply nested query, as on a main thread.
const STACK_BYTES: usize = 8 << 20;
const MOST_QUESTION_BYTES: u64 = 1 << 20;
const TOKEN_BYTES: usize = 16;
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src data:; \
                      base-uri 'none'; form-action 'none'; frame-ancestors 'none'";

pub struct Server {
    http: tiny_http::Server,
    port: u16,
    token: String,
}

impl Server {
    /// Listens on loopback. Port 0 takes any free one.
    pub fn bind(port: u16) -> io::Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port))?;
        // Connections inherit this. Without it a reply's body can wait 40 ms for its header to be acknowledged.
        socket2::SockRef::from(&listener).set_tcp_nodelay(true)?;
        let port = listener.local_addr()?.port();
        let mut token = [0; TOKEN_BYTES];
        getrandom::fill(&mut token).map_err(|error| io::Error::other(error.to_string()))?;
        let http = tiny_http::Server::from_listener(listener, None).map_err(io::Error::other)?;
        Ok(Self { http, port, token: hex::encode(token) })
    }

    pub fn url(&self) -> String {
        format!("http://127.0.0.1:{}/{}/", self.port, self.token)
    }

    /// Answers until the process ends.
    pub fn serve(&self, viewer: &Viewer) -> io::Result<()> {
        std::thread::scope(|threads| {
            for _ in 0..WORKERS {
                let work = || self.http.incoming_requests().for_each(|request| self.respond(request, viewer));
                std::thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(threads, work)?;
            }
            viewer.prepare();
            Ok(())
        })
    }

    fn respond(&self, mut request: Request, viewer: &Viewer) {
        let file = self.admit(&request).map(str::to_owned);
        let (status, kind, body) = match (request.method(), file.as_deref()) {
            (_, None) => (403, "text/plain", "Open the whole address that proftrace printed.\n".to_owned()),
            (Method::Post, Some("ask")) => {
                let question =
                    serde_json::from_reader(io::BufReader::new(request.as_reader().take(MOST_QUESTION_BYTES)));
                let question = question.map_err(|error| format!("This view's address is not valid: {error}"));
                (200, "application/json", reply(question.and_then(|question| viewer.answer(question))))
            }
            (Method::Get, Some("")) => (200, "text/html", assets::PAGE.to_owned()),
            (Method::Get, Some("style.css")) => (200, "text/css", assets::STYLE.to_owned()),
            (method, Some(file)) => match assets::MODULES.iter().find(|module| module.0 == file) {
                Some(&(_, text)) if *method == Method::Get => (200, "text/javascript", text.to_owned()),
                _ => (404, "text/plain", "There is no such page.\n".to_owned()),
            },
        };
        let mut response = Response::from_data(body).with_status_code(status).with_chunked_threshold(usize::MAX);
        let headers = [
            ("Content-Type", &*format!("{kind}; charset=utf-8")),
            ("Content-Security-Policy", POLICY),
            ("X-Content-Type-Options", "nosniff"),
            ("Referrer-Policy", "no-referrer"),
            ("Cache-Control", "no-store"),
        ]
        .map(|(name, value)| Header::from_bytes(name, value).expect("these headers are ASCII"));
        headers.into_iter().for_each(|header| response.add_header(header));
        // A page that was closed needs no answer.
        _ = request.respond(response);
    }

    /// The file asked for, if the request has the token and names this machine. A foreign name means that some site
    /// has pointed its own at loopback. Any port will do, since a tunnel may change it.
    fn admit<'a>(&self, request: &'a Request) -> Option<&'a str> {
        let host = request.headers().iter().find(|header| header.field.equiv("Host"))?.value.as_str();
        let name = host.rsplit_once(':').filter(|(_, port)| port.parse::<u16>().is_ok()).map_or(host, |(name, _)| name);
        let (token, file) = request.url().split('?').next()?.strip_prefix('/')?.split_once('/')?;
        // Every byte is compared, so that the time taken does not tell how many were right.
        let differences = token.bytes().zip(self.token.bytes()).fold(0, |bits, (given, own)| bits | (given ^ own));
        let has_token = token.len() == self.token.len() && differences == 0;
        (has_token && ["127.0.0.1", "localhost", "[::1]"].contains(&name)).then_some(file)
    }
}
