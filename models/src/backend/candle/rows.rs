//! A tensor with a row for each token.

use candle_core::{Result, Tensor};
use std::cell::OnceCell;

/// A norm of whole rows is put off until the rows are read, because a product may do it on the way.
#[derive(Default)]
pub(crate) struct Rows {
    values: OnceCell<Tensor>,
    /// The input, weights and epsilon of that norm.
    pending: Option<(Tensor, Tensor, f32)>,
}

impl Rows {
    pub(super) fn get(&self) -> Result<&Tensor> {
        if let Some(values) = self.values.get() {
            return Ok(values);
        }
        let (input, weights, epsilon) =
            self.pending.as_ref().expect("an architecture writes rows before it reads them");
        let normed = norm(input, weights, *epsilon)?;
        Ok(self.values.get_or_init(|| normed))
    }

    pub(super) fn with_pending_norm(&self) -> Result<(&Tensor, Option<(&Tensor, f32)>)> {
        match &self.pending {
            Some((input, weights, epsilon)) if input.dim(1)? == weights.elem_count() => {
                Ok((input, Some((weights, *epsilon))))
            }
            _ => Ok((self.get()?, None)),
        }
    }

    pub(super) fn set(&mut self, values: Result<Tensor>) -> crate::Result<()> {
        *self = Self { values: values?.into(), pending: None };
        Ok(())
    }

    pub(super) fn normed(input: &Tensor, weights: &Tensor, epsilon: f32) -> Self {
        Self { values: OnceCell::new(), pending: Some((input.clone(), weights.clone(), epsilon)) }
    }
}

/// Normalizes each run of as many values as there are weights.
pub(super) fn norm(rows: &Tensor, weights: &Tensor, epsilon: f32) -> Result<Tensor> {
    candle_nn::ops::rms_norm(&rows.reshape(((), weights.elem_count()))?, weights, epsilon)?.reshape(rows.shape())
}
