//! Rewrites source files in place, and prints a line for each mutant: number, place and change.

use std::{collections::HashSet, fs, ops::Range};

use syn::{BinOp, Expr, ReturnType, Stmt, spanned::Spanned, visit, visit::Visit};

use crate::Outcome;

/// With no `MUTANT` chosen, it adds each one that is reached to the file `REACHED`.
const SWITCH: &str = r#"
fn mutant(number: usize) -> bool {
    use std::{env::var, io::Write, sync::{LazyLock, atomic::{AtomicBool, Ordering}}};
    static CHOSEN: LazyLock<Option<usize>> = LazyLock::new(|| var("MUTANT").ok()?.parse().ok());
    static SEEN: [AtomicBool; 1 << 16] = [const { AtomicBool::new(false) }; 1 << 16];
    let chosen = *CHOSEN;
    if chosen.is_none() && !SEEN[number].swap(true, Ordering::Relaxed) && let Ok(path) = var("REACHED") {
        let mut file = std::fs::File::options().append(true).open(path).unwrap();
        file.write_all(format!("{number}\n").as_bytes()).unwrap();
    }
    chosen == Some(number)
}
"#;

pub(crate) fn all(files: &[String]) -> Outcome {
    let mut count = 0;
    for file in files {
        let mut text = fs::read_to_string(file)?;
        let mut planter = Planter {
            file,
            text: &text,
            count: &mut count,
            inserts: Vec::new(),
            forced: Default::default(),
        };
        planter.visit_file(&syn::parse_file(&text)?);
        let mut inserts = planter.inserts;
        inserts.sort();
        for (at, _, insert) in inserts.iter().rev() {
            text.insert_str(*at, insert);
        }
        fs::write(file, text)?;
    }
    let root = fs::read_to_string("src/lib.rs")?;
    Ok(fs::write("src/lib.rs", format!("#![allow(warnings)]\n{root}{SWITCH}"))?)
}

struct Planter<'a> {
    file: &'a str,
    text: &'a str,
    count: &'a mut isize,
    /// The position, the order among those at one position, and the text.
    inserts: Vec<(usize, isize, String)>,
    /// Conditions that have a mutant already.
    forced: HashSet<Range<usize>>,
}

fn operator(expr: &Expr) -> Option<BinOp> {
    if let Expr::Binary(binary) = expr { Some(binary.op) } else { None }
}

fn binds(expr: &Expr) -> bool {
    match expr {
        Expr::Binary(binary) => binds(&binary.left) || binds(&binary.right),
        other => matches!(other, Expr::Let(_)),
    }
}

impl Planter<'_> {
    /// Returns the condition under which the new mutant is on.
    fn add(&mut self, code: &impl Spanned, change: &str) -> String {
        *self.count += 1;
        let words: Vec<_> = self.text[code.span().byte_range()].split_whitespace().collect();
        let line = code.span().start().line;
        let words = words.join(" ");
        println!("{} {}:{line} {change}: {words:.100}", self.count, self.file);
        format!("crate::mutant({})", self.count)
    }

    fn wrap(&mut self, code: &impl Spanned, change: &str, before: &str, after: &str) {
        let is_on = self.add(code, change);
        let range = code.span().byte_range();
        self.inserts.push((range.start, *self.count, before.replace("ON", &is_on)));
        self.inserts.push((range.end, -*self.count, after.to_owned()));
    }

    fn force(&mut self, condition: &Expr, value: bool) {
        // Forcing each of its operands says more.
        let is_chain = matches!(
            (operator(condition), value),
            (Some(BinOp::And(_)), true) | (Some(BinOp::Or(_)), false)
        );
        if !is_chain && !binds(condition) {
            self.forced.insert(condition.span().byte_range());
            let before = if value { "(ON || (" } else { "(!ON && (" };
            self.wrap(condition, &format!("is {value}"), before, "))");
        }
    }

    fn function(&mut self, signature: &syn::Signature, body: &syn::Block) {
        if signature.constness.is_some() {
            return;
        }
        let values: &[&str] = match &signature.output {
            ReturnType::Default => &["()"],
            ReturnType::Type(_, kind) => match &self.text[kind.span().byte_range()] {
                "bool" => &["true", "false"],
                kind if kind.starts_with("Option<") && !kind.contains("impl") => &["None"],
                _ => &[],
            },
        };
        for value in values {
            let is_on = self.add(&signature.ident, &format!("returns {value}"));
            let start = body.brace_token.span.open().byte_range().end;
            self.inserts.push((start, *self.count, format!("if {is_on} {{ return {value}; }}")));
        }
        self.visit_block(body);
    }
}

impl Visit<'_> for Planter<'_> {
    fn visit_item(&mut self, item: &syn::Item) {
        match item {
            syn::Item::Fn(function) => self.function(&function.sig, &function.block),
            syn::Item::Impl(block) => self.visit_item_impl(block),
            _ => {}
        }
    }

    fn visit_impl_item_fn(&mut self, function: &syn::ImplItemFn) {
        self.function(&function.sig, &function.block);
    }

    fn visit_arm(&mut self, arm: &syn::Arm) {
        if let Some((_, guard)) = &arm.guard {
            for value in [true, false] {
                self.force(guard, value);
            }
        }
        visit::visit_arm(self, arm);
    }

    fn visit_stmt(&mut self, statement: &Stmt) {
        if let Stmt::Expr(expr, Some(_)) = statement
            && matches!(
                expr,
                Expr::Call(_)
                    | Expr::MethodCall(_)
                    | Expr::Try(_)
                    | Expr::Assign(_)
                    | Expr::Binary(_)
            )
        {
            self.wrap(statement, "is left out", "if !ON { ", " };");
        }
        visit::visit_stmt(self, statement);
    }

    fn visit_expr(&mut self, expr: &Expr) {
        use BinOp::{And, Eq, Ge, Gt, Le, Lt, Ne, Or};
        match expr {
            Expr::If(branch) => {
                for value in [true, false] {
                    self.force(&branch.cond, value);
                }
            }
            Expr::Binary(binary) if matches!(binary.op, And(_) | Or(_)) => {
                let value = matches!(binary.op, And(_));
                for side in [&binary.left, &binary.right] {
                    self.force(side, value);
                }
            }
            Expr::Binary(binary)
                if matches!(binary.op, Eq(_) | Ne(_) | Lt(_) | Le(_) | Gt(_) | Ge(_))
                    && !self.forced.contains(&expr.span().byte_range()) =>
            {
                self.wrap(expr, "is negated", "(ON ^ (", "))");
            }
            _ => {}
        }
        visit::visit_expr(self, expr);
    }
}
