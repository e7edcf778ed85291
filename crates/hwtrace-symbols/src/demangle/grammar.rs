//! Reads `itanium.peg`, whose head explains the notation.

use std::sync::LazyLock;

pub(super) static GRAMMAR: LazyLock<Grammar> =
    LazyLock::new(|| Grammar::new(include_str!("itanium.peg")));

pub(super) struct Grammar {
    names: Vec<&'static str>,
    /// Each rule's choices.
    pub(super) rules: Vec<Vec<Vec<Term>>>,
    /// The stack that cpp_demangle takes for each rule.
    pub(super) frames_kib: Vec<usize>,
}

pub(super) enum Term {
    /// The texts, and a bit for each byte that starts one.
    Text(Vec<&'static [u8]>, u128),
    Rule(usize),
    Builtin(Builtin),
    Optional(Box<Term>),
    Repeated(Box<Term>),
    Ahead(Box<Term>, bool),
    Commit,
    Remember,
}

/// What the notation cannot say.
#[derive(Clone, Copy)]
pub(super) enum Builtin {
    Byte,
    /// In base 10.
    Number,
    /// In base 36.
    Sequence,
    /// Letters, digits, `_` and `$`.
    Word,
    /// A length, and an identifier that long.
    Source,
    /// A length, and any bytes.
    Resource,
    /// All up to an `E`.
    Literal,
    /// To something that was remembered.
    Reference,
    /// The parts of a nested name.
    Prefix,
    /// The type of a conversion operator.
    Conversion,
    /// Nothing, if no template arguments follow that belong to the parameter just read.
    NoArgs,
}

impl Grammar {
    fn new(text: &'static str) -> Self {
        let mut rules: Vec<(&str, Vec<&str>)> = Vec::new();
        for line in text.lines().filter(|line| !line.starts_with('#')) {
            match (line.split_once(" = "), rules.last_mut()) {
                (Some((name, body)), _) => rules.push((name, body.split('|').collect())),
                (None, Some((_, choices))) => choices.extend(line.split('|').skip(1)),
                (None, None) => {}
            }
        }
        let names = Vec::from_iter(rules.iter().map(|it| it.0));
        let frames_kib = names.iter().map(|name| frame_kib(name)).collect();
        let mut grammar = Self { names, rules: Vec::new(), frames_kib };
        let choice =
            |text: &'static str| text.split_whitespace().map(|it| grammar.term(it)).collect();
        grammar.rules =
            rules.into_iter().map(|it| it.1.into_iter().map(choice).collect()).collect();
        grammar
    }

    pub(super) fn rule(&self, name: &str) -> usize {
        self.names.iter().position(|&it| it == name).expect("the grammar has each rule it names")
    }

    fn term(&self, word: &'static str) -> Term {
        let (but_first, but_last) = (&word[1..], &word[..word.len() - 1]);
        match word.as_bytes() {
            b"!" => Term::Commit,
            b"+" => Term::Remember,
            [sign @ (b'&' | b'~'), ..] => Term::Ahead(self.term(but_first).into(), *sign == b'&'),
            [.., b'?'] => Term::Optional(self.term(but_last).into()),
            [.., b'*'] => Term::Repeated(self.term(but_last).into()),
            [b'\'', texts @ .., b'\''] => {
                let texts: Vec<_> = texts.split(|&byte| byte == b',').collect();
                let firsts = texts.iter().fold(0, |firsts, text| firsts | 1 << text[0]);
                Term::Text(texts, firsts)
            }
            b"<byte>" => Term::Builtin(Builtin::Byte),
            b"<number>" => Term::Builtin(Builtin::Number),
            b"<sequence>" => Term::Builtin(Builtin::Sequence),
            b"<word>" => Term::Builtin(Builtin::Word),
            b"<source>" => Term::Builtin(Builtin::Source),
            b"<resource>" => Term::Builtin(Builtin::Resource),
            b"<literal>" => Term::Builtin(Builtin::Literal),
            b"<reference>" => Term::Builtin(Builtin::Reference),
            b"<prefix>" => Term::Builtin(Builtin::Prefix),
            b"<conversion>" => Term::Builtin(Builtin::Conversion),
            b"<no-args>" => Term::Builtin(Builtin::NoArgs),
            _ => Term::Rule(self.rule(word)),
        }
    }
}

/// As measured in an unoptimized build for x86-64.
fn frame_kib(rule: &str) -> usize {
    match rule {
        "expression" => 48,
        "type" => 16,
        _ => 4,
    }
}
