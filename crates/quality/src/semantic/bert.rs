//! The BERT encoder, with mean pooling. Tensors have the names that Hugging Face's `BertModel` gives them.

use candle_core::{D, DType, Device, Module, Result, Tensor, bail};
use candle_nn::{Embedding, LayerNorm, Linear, VarBuilder, embedding, layer_norm, linear, ops};
use serde::Deserialize;

/// What is read of `config.json`.
#[derive(Deserialize)]
pub struct Config {
    pub hidden_size: usize,
    pub max_position_embeddings: usize,
    model_type: String,
    hidden_act: String,
    intermediate_size: usize,
    layer_norm_eps: f64,
    num_attention_heads: usize,
    num_hidden_layers: usize,
    type_vocab_size: usize,
    vocab_size: usize,
}

pub struct Bert {
    words: Embedding,
    /// By position, with the embedding of the first segment added.
    positions: Tensor,
    norm: LayerNorm,
    layers: Vec<Layer>,
}

impl Bert {
    pub fn new(config: &Config, safetensors: &[u8]) -> Result<Self> {
        if config.model_type != "bert" || config.hidden_act != "gelu" || config.num_attention_heads == 0 {
            bail!("`config.json` must have the `model_type` `bert`, the `hidden_act` `gelu`, and attention heads");
        }
        let weights = VarBuilder::from_slice_safetensors(safetensors, DType::F32, &Device::Cpu)?;
        let (width, tables) = (config.hidden_size, weights.pp("embeddings"));
        let segments = tables.get((config.type_vocab_size, width), "token_type_embeddings.weight")?;
        let positions = tables.get((config.max_position_embeddings, width), "position_embeddings.weight")?;
        let layer = |number| Layer::new(config, &weights.pp(format!("encoder.layer.{number}")));
        Ok(Self {
            words: embedding(config.vocab_size, width, tables.pp("word_embeddings"))?,
            positions: positions.broadcast_add(&segments.get(0)?)?,
            norm: layer_norm(width, config.layer_norm_eps, tables.pp("LayerNorm"))?,
            layers: (0..config.num_hidden_layers).map(layer).collect::<Result<_>>()?,
        })
    }

    /// A unit vector for each row of tokens. The rows have one length, so nothing is padded or masked.
    pub fn embed(&self, rows: Vec<&[u32]>) -> Result<Vec<Vec<f32>>> {
        let length = rows[0].len();
        let tokens = Tensor::from_vec(rows.concat(), (rows.len(), length), &Device::Cpu)?;
        let placed = self.words.forward(&tokens)?.broadcast_add(&self.positions.narrow(0, 0, length)?)?;
        let states =
            self.layers.iter().try_fold(self.norm.forward(&placed)?, |states, layer| layer.forward(&states))?;
        let mean = states.mean(1)?;
        mean.broadcast_div(&mean.sqr()?.sum_keepdim(D::Minus1)?.sqrt()?)?.to_vec2()
    }
}

struct Layer {
    heads: usize,
    query: Linear,
    key: Linear,
    value: Linear,
    attended: Output,
    widen: Linear,
    output: Output,
}

impl Layer {
    fn new(config: &Config, weights: &VarBuilder) -> Result<Self> {
        let (width, wide) = (config.hidden_size, config.intermediate_size);
        let projection = |name| linear(width, width, weights.pp("attention.self").pp(name));
        Ok(Self {
            heads: config.num_attention_heads,
            query: projection("query")?,
            key: projection("key")?,
            value: projection("value")?,
            attended: Output::new(config, width, &weights.pp("attention.output"))?,
            widen: linear(width, wide, weights.pp("intermediate.dense"))?,
            output: Output::new(config, wide, &weights.pp("output"))?,
        })
    }

    fn forward(&self, states: &Tensor) -> Result<Tensor> {
        let (rows, length, width) = states.dims3()?;
        let head_width = width / self.heads;
        let by_head = |projection: &Linear| {
            projection.forward(states)?.reshape((rows, length, self.heads, head_width))?.transpose(1, 2)?.contiguous()
        };
        let scores = (by_head(&self.query)?.matmul(&by_head(&self.key)?.t()?)? / (head_width as f64).sqrt())?;
        let mixed = ops::softmax_last_dim(&scores)?.matmul(&by_head(&self.value)?)?;
        let states = self.attended.forward(&mixed.transpose(1, 2)?.reshape((rows, length, width))?, states)?;
        self.output.forward(&self.widen.forward(&states)?.gelu_erf()?, &states)
    }
}

/// The end of each half of a layer: project, add what came in, normalise.
struct Output {
    dense: Linear,
    norm: LayerNorm,
}

impl Output {
    fn new(config: &Config, inputs: usize, weights: &VarBuilder) -> Result<Self> {
        Ok(Self {
            dense: linear(inputs, config.hidden_size, weights.pp("dense"))?,
            norm: layer_norm(config.hidden_size, config.layer_norm_eps, weights.pp("LayerNorm"))?,
        })
    }

    fn forward(&self, states: &Tensor, residual: &Tensor) -> Result<Tensor> {
        self.norm.forward(&(self.dense.forward(states)? + residual)?)
    }
}
