//! Splits Sprout into words, numbers and symbols.

use super::Result;

const PAIRS: [&str; 5] = ["->", "==", "!=", "<=", ">="];

#[derive(Clone, Copy)]
pub struct Token<'s> {
    pub text: &'s str,
    pub line: u32,
    pub column: u16,
}

/// A cursor over the tokens of a file. The last one is empty, and is never passed.
pub struct Tokens<'s> {
    path: &'s str,
    all: Vec<Token<'s>>,
    position: usize,
}

impl<'s> Tokens<'s> {
    pub fn new(path: &'s str, source: &'s str) -> Self {
        let mut all = Vec::new();
        for (text, line) in source.lines().zip(1..) {
            let mut rest = text.trim_start();
            while let Some(first) = rest.chars().next().filter(|&first| first != '#') {
                let in_word =
                    |c: char| c.is_alphanumeric() || c == '_' || c == '.' && first.is_ascii_digit();
                let length = match rest.find(|c| !in_word(c)) {
                    Some(0) if PAIRS.iter().any(|pair| rest.starts_with(pair)) => 2,
                    Some(0) => first.len_utf8(),
                    end => end.unwrap_or(rest.len()),
                };
                all.push(Token {
                    text: &rest[..length],
                    line,
                    column: (text.len() - rest.len() + 1) as u16,
                });
                rest = rest[length..].trim_start();
            }
        }
        all.push(Token { text: "", line: source.lines().count() as u32 + 1, column: 1 });
        Self { path, all, position: 0 }
    }

    pub fn peek(&self) -> Token<'s> {
        self.all[self.position]
    }

    pub fn take(&mut self) -> Token<'s> {
        let token = self.peek();
        if !token.text.is_empty() {
            self.position += 1;
        }
        token
    }

    /// Takes the next token if it is `text`.
    pub fn accept(&mut self, text: &str) -> bool {
        let is_next = self.peek().text == text;
        if is_next {
            self.take();
        }
        is_next
    }

    pub fn expect(&mut self, text: &str) -> Result {
        if self.accept(text) {
            Ok(())
        } else {
            self.fail(self.peek(), &format!("expected `{text}`"))
        }
    }

    pub fn name(&mut self) -> Result<Token<'s>> {
        let token = self.take();
        if token.text.starts_with(char::is_alphabetic) {
            Ok(token)
        } else {
            self.fail(token, "expected a name")
        }
    }

    /// Whether a list goes on. Takes the comma after each item, and the token that closes the list.
    pub fn continues(&mut self, close: &str) -> bool {
        self.accept(",");
        !self.accept(close)
    }

    /// Whether the statement that starts here assigns to a variable or field.
    pub fn is_assignment(&self) -> bool {
        let ahead = self.all[self.position..].iter().map(|token| token.text);
        ahead.take_while(|&text| text != ";").any(|text| text == "=")
    }

    pub fn fail<T>(&self, at: Token<'_>, message: &str) -> Result<T> {
        Err(format!("{}:{}:{}: {message}", self.path, at.line, at.column).into())
    }
}
