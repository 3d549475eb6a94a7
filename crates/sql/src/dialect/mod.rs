//! Parses SQL, and turns what Perfetto's users write for SQLite into what DataFusion knows.

mod repair;
mod rewrite;

use datafusion::sql::sqlparser::ast::{Expr, Statement};
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::parser::Parser;
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan, Tokenizer};

pub use repair::repair;

use crate::{Error, Result};

/// A chain of operators nests as deep as it is long, and the engine recurses over all of it.
const MAX_OPERATORS: usize = 1000;
const CHAINING_WORDS: [&str; 12] =
    ["and", "or", "xor", "is", "in", "like", "ilike", "glob", "union", "except", "intersect", "join"];

pub fn parse(sql: &str) -> Result<Vec<Statement>> {
    let tokens = Tokenizer::new(&GenericDialect, sql).tokenize_with_location();
    let mut tokens = tokens.map_err(|error| Error::of_parser(error.into(), sql))?;
    tokens.retain(|token| !matches!(token.token, Token::Whitespace(_)));
    if longest_chain(&tokens) > MAX_OPERATORS {
        return Err(Error::plain("the query is nested too deeply; shorten its longest chain of operators or unions"));
    }
    let mut parser = Parser::new(&GenericDialect).with_tokens_with_locations(translate(tokens)?);
    let mut statements = Vec::new();
    loop {
        while parser.consume_token(&Token::SemiColon) {}
        if parser.peek_token_ref().token == Token::EOF {
            return Ok(statements);
        }
        let mut statement = parser.parse_statement().map_err(|error| Error::of_parser(error, sql))?;
        rewrite::rewrite(&mut statement);
        statements.push(statement);
        if parser.peek_token_ref().token != Token::EOF {
            parser.expect_token(&Token::SemiColon).map_err(|error| Error::of_parser(error, sql))?;
        }
    }
}

/// The most operators and joins in one statement, as a bound on how deep it nests. Lists of values count for nothing.
fn longest_chain(tokens: &[TokenWithSpan]) -> usize {
    let nests = |pair: &&[TokenWithSpan]| match (&pair[0].token, &pair[1].token) {
        (Token::Comma, Token::Minus) => false,
        (_, Token::Comma | Token::Period | Token::LParen | Token::RParen) => false,
        (_, Token::Number(..) | Token::SingleQuotedString(_)) => false,
        (_, word @ Token::Word(_)) => CHAINING_WORDS.iter().any(|chaining| is_word(word, chaining)),
        _ => true,
    };
    let statements = tokens.split(|token| token.token == Token::SemiColon);
    statements.map(|tokens| tokens.windows(2).filter(nests).count()).max().unwrap_or(0)
}

/// Whether the text ends with a semicolon that is in no string or comment.
pub fn is_complete(sql: &str) -> bool {
    let tokens = Tokenizer::new(&GenericDialect, sql).tokenize().unwrap_or_default();
    tokens.iter().rfind(|token| !matches!(token, Token::Whitespace(_))) == Some(&Token::SemiColon)
}

fn is_word(token: &Token, word: &str) -> bool {
    matches!(token, Token::Word(found) if found.quote_style.is_none() && found.value.eq_ignore_ascii_case(word))
}

/// Each token keeps its place, so that errors still point at what the user wrote.
fn translate(tokens: Vec<TokenWithSpan>) -> Result<Vec<TokenWithSpan>> {
    let mut translated: Vec<TokenWithSpan> = Vec::with_capacity(tokens.len());
    let mut tokens = tokens.into_iter().peekable();
    while let Some(mut token) = tokens.next() {
        let follows = |word| translated.last().is_some_and(|last| is_word(&last.token, word));
        let next = tokens.peek_mut().map(|next| &mut next.token);
        if is_word(&token.token, "perfetto") && (follows("create") || follows("replace")) {
            continue;
        } else if is_word(&token.token, "perfetto") && follows("include") {
            return Err(Error::plain("Perfetto's library of SQL modules is not available; `thread_slice` needs none"));
        } else if is_word(&token.token, "like") {
            token.token = Token::make_keyword("ILIKE");
        } else if follows("ilike")
            && !next.as_ref().is_some_and(|next| is_word(next, "escape"))
            && let Token::SingleQuotedString(pattern) = &mut token.token
        {
            // SQLite has no escape character unless one is named.
            *pattern = pattern.replace('\\', r"\\");
        } else if let Token::HexStringLiteral(digits) = &token.token
            && token.span.end.column == token.span.start.column + ("0x".len() + digits.len()) as u64
            && let Ok(number) = u64::from_str_radix(digits, 16)
        {
            // DataFusion would take `0xff` for the bytes `x'ff'`.
            token.token = Token::Number(number.to_string(), false);
        } else if is_word(&token.token, "glob")
            && let Some(Token::SingleQuotedString(pattern)) = next
        {
            *pattern = glob_as_regex(pattern);
            let negated = translated.pop_if(|last| is_word(&last.token, "not")).is_some();
            token.token = if negated { Token::ExclamationMarkTilde } else { Token::Tilde };
        }
        translated.push(token);
    }
    Ok(translated)
}

fn glob_as_regex(glob: &str) -> String {
    fn push_literal(regex: &mut String, letter: char) {
        if r"\.+*?()|[]{}^$&~".contains(letter) {
            regex.push('\\');
        }
        regex.push(letter);
    }
    let mut regex = String::from("(?s)^");
    let mut letters = glob.chars().peekable();
    while let Some(letter) = letters.next() {
        match letter {
            '*' => regex.push_str(".*"),
            '?' => regex.push('.'),
            '[' => {
                regex.push('[');
                regex.extend(letters.next_if_eq(&'^'));
                // A `]` that comes first is a member of the set.
                let first = letters.next();
                let members = first.into_iter().chain(letters.by_ref().take_while(|&letter| letter != ']'));
                members.for_each(|member| push_literal(&mut regex, member));
                regex.push(']');
            }
            _ => push_literal(&mut regex, letter),
        }
    }
    regex + "$"
}

fn parse_expr(text: &str) -> Option<Expr> {
    Parser::new(&GenericDialect).try_with_sql(text).ok()?.parse_expr().ok()
}
