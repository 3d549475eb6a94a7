//! Parses SQL, and turns what Perfetto's users write for SQLite into what DataFusion knows.

use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{
    Expr, GroupByExpr, Ident, Query, SelectItem, SetExpr, Statement, VisitMut, VisitorMut, visit_expressions_mut,
};
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::parser::Parser;
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan, Tokenizer};

use crate::functions::SHARED_VALUE;
use crate::{Error, Result};

/// Far above what people write. A chain of operators nests as deep as it is long, and all of that is recursed over.
const MAX_TOKENS: usize = 100_000;

pub fn parse(sql: &str) -> Result<Vec<Statement>> {
    let tokens = Tokenizer::new(&GenericDialect, sql).tokenize_with_location();
    let mut tokens = tokens.map_err(|error| Error::of_parser(error.into(), sql))?;
    tokens.retain(|token| !matches!(token.token, Token::Whitespace(_)));
    if tokens.len() > MAX_TOKENS {
        return Err(Error::plain(format!("the query has more than {MAX_TOKENS} words and signs")));
    }
    let mut parser = Parser::new(&GenericDialect).with_tokens_with_locations(translate(tokens)?);
    let mut statements = Vec::new();
    loop {
        while parser.consume_token(&Token::SemiColon) {}
        if parser.peek_token_ref().token == Token::EOF {
            return Ok(statements);
        }
        statements.push(parser.parse_statement().map_err(|error| Error::of_parser(error, sql))?);
        if parser.peek_token_ref().token != Token::EOF {
            parser.expect_token(&Token::SemiColon).map_err(|error| Error::of_parser(error, sql))?;
        }
    }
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

/// SQLite lets `select name, sum(dur) ... group by utid` through, and picks any row's name. This allows the same where
/// all the rows of a group agree, and makes it an error where they do not. Returns whether anything changed.
pub fn allow_ungrouped_columns(statement: &mut Statement) -> bool {
    let mut visitor = Ungrouped { changed: false };
    _ = statement.visit(&mut visitor);
    visitor.changed
}

struct Ungrouped {
    changed: bool,
}

impl VisitorMut for Ungrouped {
    type Break = ();

    fn post_visit_query(&mut self, query: &mut Query) -> ControlFlow<()> {
        let SetExpr::Select(select) = &mut *query.body else { return ControlFlow::Continue(()) };
        let groups = match &select.group_by {
            GroupByExpr::Expressions(groups, _) if !groups.is_empty() => groups,
            _ => return ControlFlow::Continue(()),
        };
        let is_grouped = |text: &str| groups.iter().any(|group| group.to_string().eq_ignore_ascii_case(text));
        let mut taken: Vec<Ident> = Vec::new();
        for (position, item) in (1..).zip(&mut select.projection) {
            let (column, alias) = match item.clone() {
                SelectItem::UnnamedExpr(column) => (column, None),
                SelectItem::ExprWithAlias { expr, alias } => (expr, Some(alias)),
                _ => continue,
            };
            let name = match &column {
                Expr::Identifier(name) => name,
                Expr::CompoundIdentifier(path) => &path[path.len() - 1],
                _ => continue,
            };
            let alias = alias.unwrap_or_else(|| match taken.contains(name) {
                true => Ident::with_quote('"', column.to_string()),
                false => name.clone(),
            });
            taken.push(alias.clone());
            let spellings = [column.to_string(), alias.to_string(), i32::to_string(&position)];
            let Some(shared) = shared_value(&column).filter(|_| !spellings.iter().any(|text| is_grouped(text))) else {
                continue;
            };
            if matches!(column, Expr::CompoundIdentifier(_)) {
                _ = visit_expressions_mut(&mut query.order_by, |expr| {
                    if *expr == column {
                        *expr = Expr::Identifier(alias.clone());
                    }
                    ControlFlow::<()>::Continue(())
                });
            }
            *item = SelectItem::ExprWithAlias { expr: shared, alias };
            self.changed = true;
        }
        ControlFlow::Continue(())
    }
}

fn shared_value(column: &Expr) -> Option<Expr> {
    let name = column.to_string().replace('\'', "''");
    let call = format!("{SHARED_VALUE}(min({column}), max({column}), '{name}')");
    Parser::new(&GenericDialect).try_with_sql(&call).ok()?.parse_expr().ok()
}
