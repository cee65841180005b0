//! Values that programs cache on communicators and datatypes.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::sync::atomic::AtomicI32;
use std::sync::atomic::Ordering::Relaxed;

use mpi::{Class, Result, error};

use crate::argument::Out;
use crate::callback::{KeyFunctions, Opaque};
use crate::constants::*;
use crate::environment::code;
use crate::handle::{CommHandle, DatatypeHandle, Handle};
use crate::library::Library;

exports!("attribute");

/// Above the predefined keys.
const FIRST_KEY: i32 = 4096;

#[derive(Default)]
pub struct Attributes {
    /// Numbers are never used again, so that a freed key goes on naming its attributes.
    keys_made: Cell<i32>,
    keys: RefCell<HashMap<i32, Key>>,
    /// Each object's attributes, in the order in which they were set.
    objects: RefCell<HashMap<Object, Vec<Attribute>>>,
}

/// A handle's kind, as its error class, and its value.
type Object = (i32, usize);

fn object<H: Handle>(handle: H) -> Object {
    (H::CLASS as i32, handle.bits())
}

#[derive(Clone, Copy)]
struct Key {
    number: i32,
    kind: Class,
    functions: KeyFunctions,
}

#[derive(Clone, Copy)]
struct Attribute {
    key: Key,
    value: Opaque,
}

impl Attributes {
    fn create_key(&self, kind: Class, functions: KeyFunctions) -> Result<i32> {
        let number = FIRST_KEY.checked_add(self.keys_made.get());
        let number = number.ok_or_else(|| error!(NoMem, "all attribute keys have been used"))?;
        self.keys_made.update(|made| made + 1);
        self.keys.borrow_mut().insert(
            number,
            Key {
                number,
                kind,
                functions,
            },
        );
        Ok(number)
    }

    fn key(&self, kind: Class, number: i32) -> Result<Key> {
        let key = self
            .keys
            .borrow()
            .get(&number)
            .copied()
            .filter(|key| key.kind == kind);
        key.ok_or_else(|| {
            error!(
                Keyval,
                "key {number} is predefined, freed, or not for this kind of object"
            )
        })
    }

    fn key_in_use(&self, kind: Class, number: i32) -> Option<Key> {
        let objects = self.objects.borrow();
        let mut keys = objects.values().flatten().map(|attribute| attribute.key);
        keys.find(|key| key.number == number && key.kind == kind)
    }

    fn free_key(&self, kind: Class, number: Out<i32>) -> Result<()> {
        // A freed key lasts as long as its attributes, and some libraries free it once for each.
        let key = self
            .key(kind, number.get()?)
            .or_else(|error| self.key_in_use(kind, number.get()?).ok_or(error))?;
        self.keys.borrow_mut().remove(&key.number);
        number.set(MPI_KEYVAL_INVALID)
    }

    fn all(&self, handle: impl Handle) -> Vec<Attribute> {
        self.objects
            .borrow()
            .get(&object(handle))
            .cloned()
            .unwrap_or_default()
    }

    fn find(&self, handle: impl Handle, number: i32) -> Option<Attribute> {
        let objects = self.objects.borrow();
        objects
            .get(&object(handle))?
            .iter()
            .find(|attribute| attribute.key.number == number)
            .copied()
    }

    fn get<H: Handle>(&self, handle: H, number: i32) -> Result<Option<Attribute>> {
        let attribute = self.find(handle, number);
        let is_freed = (FIRST_KEY..FIRST_KEY + self.keys_made.get()).contains(&number)
            && !self.keys.borrow().contains_key(&number);
        if attribute.is_none() && !is_freed {
            self.key(H::CLASS, number)?;
        }
        Ok(attribute)
    }

    fn set<H: Handle>(&self, handle: H, number: i32, value: Opaque) -> Result<()> {
        let key = match self.find(handle, number) {
            Some(old) => self.remove(handle, old).map(|()| old.key)?,
            None => self.key(H::CLASS, number)?,
        };
        self.push(handle, Attribute { key, value });
        Ok(())
    }

    fn push(&self, handle: impl Handle, attribute: Attribute) {
        self.objects
            .borrow_mut()
            .entry(object(handle))
            .or_default()
            .push(attribute);
    }

    fn delete(&self, handle: impl Handle, number: i32) -> Result<()> {
        self.get(handle, number)?
            .map_or(Ok(()), |attribute| self.remove(handle, attribute))
    }

    /// The attribute stays if its callback fails.
    fn remove(&self, handle: impl Handle, Attribute { key, value }: Attribute) -> Result<()> {
        key.functions.delete(handle.bits(), key.number, value)?;
        if let Some(attributes) = self.objects.borrow_mut().get_mut(&object(handle)) {
            attributes.retain(|attribute| attribute.key.number != key.number);
        }
        Ok(())
    }
}

/// Gives the new duplicate `to` what the callbacks make of the attributes of `from`, or nothing.
pub fn copy<H: Handle>(library: &Library, from: H, to: H) -> Result<()> {
    let attributes = &library.attributes;
    let copied = attributes
        .all(from)
        .into_iter()
        .try_for_each(|Attribute { key, value }| {
            if let Some(value) = key.functions.copy(from.bits(), key.number, value)? {
                attributes.push(to, Attribute { key, value });
            }
            Ok(())
        });
    if copied.is_err() {
        // The first failure is the one to report.
        let _ = clear(library, to);
        attributes.objects.borrow_mut().remove(&object(to));
    }
    copied
}

/// Deletes the attributes of an object that is being freed, the newest first.
pub fn clear(library: &Library, handle: impl Handle) -> Result<()> {
    let attributes = &library.attributes;
    // A callback may set or delete others, so each is looked up afresh.
    let newest = || {
        attributes
            .objects
            .borrow()
            .get(&object(handle))?
            .last()
            .copied()
    };
    while let Some(attribute) = newest() {
        attributes.remove(handle, attribute)?;
    }
    attributes.objects.borrow_mut().remove(&object(handle));
    Ok(())
}

/// The value of a predefined attribute is the address of an `int`.
fn predefined(library: &Library, key: i32) -> Option<Opaque> {
    static VALUES: [AtomicI32; 7] = [const { AtomicI32::new(0) }; 7];
    let world = library.runtime.world();
    let value = match key {
        MPI_TAG_UB => i32::MAX,
        MPI_IO => MPI_ANY_SOURCE,
        MPI_HOST => MPI_PROC_NULL,
        MPI_WTIME_IS_GLOBAL => 0,
        MPI_APPNUM => world.program.cast_signed(),
        MPI_LASTUSEDCODE => return Some(code::LAST_CLASS.as_ptr().cast()),
        MPI_UNIVERSE_SIZE => world.size.cast_signed(),
        _ => return None,
    };
    let place = &VALUES[(key - MPI_TAG_UB) as usize];
    place.store(value, Relaxed);
    Some(place.as_ptr().cast())
}

fn answer(found: Option<Opaque>, value: Out<Opaque>, flag: Out<i32>) -> Result<()> {
    value.cell()?;
    flag.set(found.is_some().into())?;
    found.map_or(Ok(()), |found| value.set(found))
}

fn comm_create_keyval(
    library: &Library,
    copy: Opaque,
    delete: Opaque,
    key: Out<i32>,
    state: Opaque,
) -> Result<()> {
    key.set_with(|| {
        library
            .attributes
            .create_key(Class::Comm, KeyFunctions::new(copy, delete, state))
    })
}

fn comm_free_keyval(library: &Library, key: Out<i32>) -> Result<()> {
    library.attributes.free_key(Class::Comm, key)
}

fn comm_set_attr(library: &Library, comm: CommHandle, key: i32, value: Opaque) -> Result<()> {
    library.comm(comm)?;
    library.attributes.set(comm, key, value)
}

fn comm_get_attr(
    library: &Library,
    comm: CommHandle,
    key: i32,
    value: Out<Opaque>,
    flag: Out<i32>,
) -> Result<()> {
    library.comm(comm)?;
    let found = match predefined(library, key) {
        None => library
            .attributes
            .get(comm, key)?
            .map(|attribute| attribute.value),
        found => found,
    };
    answer(found, value, flag)
}

fn comm_delete_attr(library: &Library, comm: CommHandle, key: i32) -> Result<()> {
    library.comm(comm)?;
    library.attributes.delete(comm, key)
}

fn type_create_keyval(
    library: &Library,
    copy: Opaque,
    delete: Opaque,
    key: Out<i32>,
    state: Opaque,
) -> Result<()> {
    key.set_with(|| {
        library
            .attributes
            .create_key(Class::Type, KeyFunctions::new(copy, delete, state))
    })
}

fn type_free_keyval(library: &Library, key: Out<i32>) -> Result<()> {
    library.attributes.free_key(Class::Type, key)
}

fn type_set_attr(
    library: &Library,
    datatype: DatatypeHandle,
    key: i32,
    value: Opaque,
) -> Result<()> {
    crate::datatype::size(library, datatype)?;
    library.attributes.set(datatype, key, value)
}

fn type_get_attr(
    library: &Library,
    datatype: DatatypeHandle,
    key: i32,
    value: Out<Opaque>,
    flag: Out<i32>,
) -> Result<()> {
    crate::datatype::size(library, datatype)?;
    answer(
        library
            .attributes
            .get(datatype, key)?
            .map(|attribute| attribute.value),
        value,
        flag,
    )
}

fn type_delete_attr(library: &Library, datatype: DatatypeHandle, key: i32) -> Result<()> {
    crate::datatype::size(library, datatype)?;
    library.attributes.delete(datatype, key)
}
