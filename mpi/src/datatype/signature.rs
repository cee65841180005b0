//! The sequence of basic values in a datatype, for counting them and for converting them.

use std::rc::Rc;

use super::{Basic, Datatype, Inner};

#[derive(Debug, Default)]
pub(super) struct Signature {
    /// Each type with how often it repeats. None is empty.
    runs: Vec<(usize, Datatype)>,
    values: usize,
    external_size: usize,
}

impl Signature {
    pub fn push(&mut self, count: usize, datatype: &Datatype) {
        if let Some([(inner_count, inner)]) = datatype
            .derived()
            .map(|derived| &derived.signature.runs[..])
        {
            return self.push(count * inner_count, inner);
        }
        self.values += count * datatype.values();
        self.external_size += count * datatype.external_size();
        match self.runs.last_mut() {
            Some((repeats, last)) if last.is(datatype) => *repeats += count,
            _ => self.runs.push((count, datatype.clone())),
        }
    }
}

impl Datatype {
    /// How many basic values the first `len` packed bytes of an array hold; `None` if they end
    /// within one.
    pub fn elements_in(&self, len: usize) -> Option<usize> {
        self.convert_prefix(len, Self::size, Self::values)
    }

    /// How many packed bytes the first `values` basic values of an array take; `None` if no array
    /// holds that many.
    pub fn len_of_elements(&self, values: usize) -> Option<usize> {
        self.convert_prefix(values, Self::values, Self::size)
    }

    /// The size of one element in the `external32` representation.
    pub fn external_size(&self) -> usize {
        match &self.0 {
            Inner::Basic(basic) => basic.external.into(),
            Inner::Derived(derived) => derived.signature.external_size,
        }
    }

    /// Calls `visit` for each run of equal basic values in `count` elements, in order.
    pub(super) fn visit_values(&self, count: usize, visit: &mut impl FnMut(Basic, usize)) {
        match &self.0 {
            Inner::Basic(basic) => visit(*basic, count),
            Inner::Derived(derived) => match &derived.signature.runs[..] {
                [] => {}
                [(repeats, only)] => only.visit_values(count * repeats, visit),
                runs => (0..count)
                    .flat_map(|_| runs)
                    .for_each(|(repeats, part)| part.visit_values(*repeats, visit)),
            },
        }
    }

    /// Measures by `to` the start of an array that measures `amount` by `from`.
    fn convert_prefix(
        &self,
        amount: usize,
        from: fn(&Self) -> usize,
        to: fn(&Self) -> usize,
    ) -> Option<usize> {
        if amount == 0 {
            return Some(0);
        }
        let mut total = amount.checked_div(from(self))?.checked_mul(to(self))?;
        let mut rest = amount % from(self);
        if rest == 0 {
            return Some(total);
        }
        for (repeats, part) in &self.derived()?.signature.runs {
            let taken = rest.min(repeats * from(part));
            total = total.checked_add(part.convert_prefix(taken, from, to)?)?;
            rest -= taken;
        }
        Some(total)
    }

    fn values(&self) -> usize {
        self.derived().map_or(1, |derived| derived.signature.values)
    }

    fn is(&self, other: &Self) -> bool {
        match (&self.0, &other.0) {
            (Inner::Basic(this), Inner::Basic(other)) => this == other,
            (Inner::Derived(this), Inner::Derived(other)) => Rc::ptr_eq(this, other),
            _ => false,
        }
    }
}
