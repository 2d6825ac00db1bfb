"""Writes families/: a tiny random model of each family, and what `transformers` makes of IDS.

It needs torch and transformers, which the tests themselves do not.
"""

from pathlib import Path

import numpy as np

FOLDER = Path(__file__).with_name("families")
IDS = np.random.default_rng(0).integers(4, 40, 140)  # enough for MPNet's farthest bucket
MARKS = (2, 3)
INNER_LAYER = 2


def main():
    import torch
    from transformers import AutoConfig, AutoModelForMaskedLM

    shared = {"vocab_size": 40, "max_position_embeddings": 150}
    sizes = {"hidden_size": 16, "num_attention_heads": 2, "num_hidden_layers": 3}
    sizes |= {"intermediate_size": 24, **shared}
    special = dict.fromkeys((f"{name}_token_id" for name in ("pad", "bos", "eos", "cls", "sep")), 0)
    settings = {
        **dict.fromkeys(("bert", "roberta", "xlm-roberta", "mpnet"), sizes),
        "distilbert": {"dim": 16, "n_heads": 2, "n_layers": 3, "hidden_dim": 24, **shared},
        "modernbert": {"local_attention": 16, "global_attn_every_n_layers": 2, **special, **sizes},
    }
    for family, own in settings.items():
        torch.manual_seed(0)
        model = AutoModelForMaskedLM.from_config(AutoConfig.for_model(family, **own)).eval()
        with torch.no_grad():
            for name, weight in model.named_parameters():
                is_scale = "norm" in name.lower() and name.endswith("weight")
                weight.normal_(float(is_scale), 1 if "relative" in name else 0.25)
            ids = torch.tensor([[MARKS[0], *IDS, MARKS[1]]])
            found = model.base_model(ids, output_hidden_states=True)
            final_norm = getattr(model.base_model, "final_norm", torch.nn.Identity())
            layers = [final_norm(found.hidden_states[INNER_LAYER]), found.last_hidden_state]
        model.save_pretrained(FOLDER / family)
        np.save(FOLDER / family / "expected.npy", torch.cat(layers)[:, 1:-1].numpy())


if __name__ == "__main__":
    main()
