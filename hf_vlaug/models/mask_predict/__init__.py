"""Mask-predict translation (Ghazvininejad et al., 2019).

The configuration, layers, decoding and modeling files are copied beside a saved model, so that it loads where hf-vlaug
is absent. They may import only each other, torch and transformers.
"""
